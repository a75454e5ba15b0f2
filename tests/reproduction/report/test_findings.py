import io

import pandas as pd
import pytest

from gcso.reproduction.report import claims, findings, tables, verdicts
from gcso.reproduction.report.study import Source, Study


def source(label="committed", earlier=(), **scores):
    """Records on Cora from method → [(ece, accuracy) per seed]."""
    rest = {"ece_floor": 0.02, "ece_over": 0, "ece_under": 0}
    return Source(
        label,
        (
            {"task": "node", "setting": "paper", "dataset": "cora", "method": method, "seed": seed}
            | {"scores": {"test": {"ece": ece, "accuracy": accuracy} | rest}}
            for method, runs in scores.items()
            for seed, (ece, accuracy) in enumerate(runs)
        ),
        earlier,
    )


@pytest.fixture(scope="module")
def study():
    return Study(None)


BASE = [(0.05 + 0.01 * seed, 0.7 + 0.01 * seed) for seed in range(10)]  # only pairing shows a gain


@pytest.mark.parametrize(
    ("gain", "loss", "headline"),
    [
        (0.02, 0.009, "Reproduced"),
        (0.001, 0.009, "Reproduced, but smaller than published"),
        (0.02, 0.011, "Not reproduced"),  # comparable accuracy allows one point
        (-0.02, 0, "Not reproduced"),
    ],
)
def test_the_front_page_says_whether_the_claim_reproduced(study, gain, loss, headline):
    study.sources = [source(gcn=BASE, gcso=[(e - gain, accuracy - loss) for e, accuracy in BASE])]
    said = findings.reproduced(study, [claims.GCSO_MAIN]).sentences
    assert said[0] == f"**{headline}.**"
    assert f"ECE by {-100 * gain:+.2f} points".replace("-", "−") in said[1]
    assert "against a published −0.68" in said[1]


def test_an_undecided_graph_says_how_many_seeds_it_would_take(study):
    noisy = [(e - 0.005 + 0.012 * (-1) ** seed, a) for seed, (e, a) in enumerate(BASE)]
    study.sources = [source(gcn=BASE, gcso=noisy)]
    # The s.d. is 0.01265, and t × s.d. / √n first falls under 0.005 at n = 28.
    said = findings.answer(study, "main").sentences
    assert said[0] == "**Not settled.**" and "would take about 28 seeds" in said[1]
    (row,) = pd.read_csv(io.StringIO(verdicts.table(study, "main").csv())).to_dict("records")
    assert (row["Cora"], row["Cora, seeds needed"]) == ("undecided", 28)


def test_a_table_compares_its_rows_on_the_seeds_that_they_share(study):
    three = [(0.1, 0.8), (0.2, 0.8), (0.9, 0.8)]
    study.sources = [source(gcn=three, gcso=three, gats=[(0.3, 0.8), (0.4, 0.8)])]

    def shown(name):
        read = pd.read_csv(io.StringIO(tables.table(study, name).csv()))
        return {row.Method: (row.ECE, row.Seeds) for row in read.dropna(subset="ECE").itertuples()}

    assert shown("table-3") == {"GCN": (0.15, 2), "GATS": (0.35, 2), "GCSO": (0.15, 2)}
    assert shown("controls") == {"GCN": (0.4, 3), "GCSO": (0.4, 3)}


def test_agreement_counts_the_gaps(study):
    study.sources = [source(gcn=[(0.099, 0.82)], gcso=[(0.2, 0.5)])]  # published: 0.0990, 0.8418
    (said,) = findings.agreement(study).sentences
    assert "reran 4 " in said and "In 1 cases" in said and "In 2, it is more than 3" in said


def test_a_table_has_our_value_over_the_published_one_and_marks_earlier_versions(study):
    study.sources = [source(earlier=["gcn"], gcn=[(0.1, 0.8), (0.2, 0.9)])]
    table = tables.table(study, "table-3")
    (row,) = table.groups[0].rows
    assert row == ["GCN †", "85.00 ± 7.07", "15.00 ± 7.07", "2.00", "", "2"]
    assert row[1].below == ["(84.18 ± 0.28)"] and "† marks" in table.caption
    assert "Not run" in table.groups[1].note and "--datasets citeseer" in table.groups[1].command
    (read,) = pd.read_csv(io.StringIO(table.csv())).to_dict("records")
    columns = ["ECE", "ECE, s.d.", "ECE, published", "ECE, published s.d.", "Seeds"]
    assert [read[name] for name in columns] == pytest.approx([0.15, 0.005**0.5, 0.099, 0.0061, 2])
