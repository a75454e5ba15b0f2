"""The committed records belong to the present code, or are declared not to."""

import json

import pytest

from gcso.files import COMMITTED
from gcso.reproduction.experiments import profiles, records
from gcso.reproduction.experiments.registry import BEST_CASE, METHODS
from gcso.reproduction.report import checks, versions

# Another processor rounds differently. A plain fit barely shows it; a reinforcement learner, or a
# model that is picked from many checks, may take another path, like another seed.
TOLERANCE, CHAOTIC_TOLERANCE = 0.01, 0.04
STEADY = {"gcn", "gcl", "gcn+ts", "uniform", "oracle", "cagcn", "gats", "gnnsafe", "evidence-only"}


@pytest.fixture(scope="module")
def committed():
    return {records.Name.of(record): record for record in records.read_all(COMMITTED)}


def test_the_paper_profile_is_committed_and_in_results_csv(committed):
    assert {cell.name for cell in profiles.profile("paper").cells()} <= set(committed)
    table = records.results_table(committed.values()).to_csv(index=False, lineterminator="\n")
    assert (COMMITTED / "results.csv").read_text("utf-8") == table


def test_each_record_is_current_but_for_the_stages_that_are_declared_earlier(committed):
    graphs = {name.dataset for name in committed} - {"arxiv"}  # its key needs its file
    cells = {cell.name: cell for cell in profiles.profile("paper", graphs, seeds=1).cells()}
    for name, record in committed.items():
        if name.dataset not in graphs:
            continue
        cell = cells[name._replace(seed=0)]
        stages = [stage for _, stage in cell.stages]
        declared = [stage.committed_version or stage.version for stage in stages]
        assert versions.recorded_versions(record) == declared, f"{name}: see committed_version"
        if not any(stage.committed_version for stage in stages):
            assert record["key"] == cell.key_at(name.seed), f"{name}: raise the stage's version"
            continue
        then, now = record["settings"], json.loads(json.dumps(cell.description))
        assert then["data"] == now["data"]
        for stage, old, new in zip(stages, then["stages"], now["stages"], strict=True):
            assert stage.committed_version or old == new, f"{name}: raise the stage's version"


def test_the_earlier_methods_have_check_records_and_the_manual_names_them(committed):
    earlier = versions.earlier_methods(committed.values())
    assert earlier == versions.declared_earlier()
    expected = {checks.check_cell(method).key for method in earlier}
    assert {record["key"] for record in checks.read()} == expected, "run `make checks`"
    assert versions.notice(earlier) in checks.MANUAL.read_text("utf-8"), "run `make checks`"


@pytest.fixture(scope="module")
def stages():
    return {}


# The best case is slow, and differs from GCSO only by a count that has its own test.
@pytest.mark.parametrize("method", [name for name in METHODS if name not in BEST_CASE])
def test_one_seed_of_each_method_recomputes(method, committed, stages, needs):
    cell = checks.check_cell(method)
    needs(cell.dataset)
    current = [r for r in (committed[cell.name], *checks.read()) if r["key"] == cell.key]
    assert current, "no record is of the present version: run `make checks`"
    record, fresh = cell.compute("cpu", stages)
    stages |= fresh
    new, old = record["scores"]["test"], current[0]["scores"]["test"]
    # Where a peak in validation AUROC picks the epoch, confidence can jump with it.
    picked_by_rank = cell.task == "link" and not cell.parts.calibrator
    metrics = [
        "aupr" if cell.task == "link" else "accuracy",
        *([] if picked_by_rank else ["ece", "brier"]),
    ]
    metrics += ["open_ece", "ood_auroc"] if method.startswith(("open-world", "gnnsafe")) else []
    tolerance = TOLERANCE if method in STEADY else CHAOTIC_TOLERANCE
    assert [new[m] for m in metrics] == pytest.approx([old[m] for m in metrics], abs=tolerance)
