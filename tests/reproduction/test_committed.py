"""The committed records belong to today's code."""

import pytest

from gcso.files import COMMITTED
from gcso.reproduction.experiments import profiles, records
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.registry import METHODS

# Another processor rounds differently. A plain fit barely shows it; a reinforcement learner, or a
# model that is picked from many checks, may take another path, like another seed.
TOLERANCE, CHAOTIC_TOLERANCE = 0.01, 0.04
STEADY = {"gcn", "gcl", "gcn+ts", "uniform", "oracle", "cagcn", "gats", "gnnsafe", "evidence-only"}


def test_every_cell_of_the_paper_profile_has_a_current_record_in_results_csv():
    found = records.read_all(COMMITTED)
    assert {record["key"] for record in found} == {c.key for c in profiles.profile("paper").cells()}
    stored = (COMMITTED / "results.csv").read_text("utf-8")
    assert stored == records.results_table(found).to_csv(index=False, lineterminator="\n")


@pytest.fixture(scope="module")
def stages():
    return {}


@pytest.mark.parametrize("method", METHODS)
def test_one_seed_of_each_method_recomputes(method, stages, needs):
    cell = Cell(method, "citeseer" if "gkde" in method else "cora", 0)  # Table 6 has no Cora
    needs(cell.dataset)
    record, fresh = cell.compute("cpu", stages)
    stages |= fresh
    new, old = (r["scores"]["test"] for r in (record, records.read(cell.name.path(COMMITTED))))
    # Where a peak in validation AUROC picks the epoch, confidence can jump with it.
    picked_by_rank = cell.task == "link" and not cell.parts.calibrator
    metrics = [
        "aupr" if cell.task == "link" else "accuracy",
        *([] if picked_by_rank else ["ece", "brier"]),
    ]
    metrics += ["open_ece", "ood_auroc"] if method.startswith(("open-world", "gnnsafe")) else []
    tolerance = TOLERANCE if method in STEADY else CHAOTIC_TOLERANCE
    assert [new[m] for m in metrics] == pytest.approx([old[m] for m in metrics], abs=tolerance)
