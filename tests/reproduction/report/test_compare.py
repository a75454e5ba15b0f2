import pandas as pd
import pytest

from gcso.reproduction.experiments import records
from gcso.reproduction.report.compare import compare


@pytest.fixture
def results():
    """`mine` is 0.01 lower on one graph and 0.03 higher on the other; only pairing shows it."""
    rows = [
        ("node", "paper", graph, method, seed, metric, 0.02 * seed + shift * (1 + (-1) ** seed / 9))
        for graph, gap in (("my_graph", -0.01), ("other", 0.03))
        for method, shift in (("mine", gap), ("gcn+ts", 0))
        for seed in range(10 if method == "mine" else 12)
        for metric in ("ece", "accuracy")
    ]
    table = pd.DataFrame(rows, columns=[*records.Name._fields, "metric", "value"])
    return table.sample(frac=1, random_state=0)


def test_each_graph_gets_its_paired_verdict(results, tmp_path):
    table = compare(results, "mine", "gcn+ts", metric="ece")
    assert table.dataset.tolist() == ["my_graph", "other", "pooled"]
    assert table.difference.tolist() == pytest.approx([-0.01, 0.03, 0.01])
    assert table.verdict.tolist() == ["holds", "does not hold", "does not hold"]
    assert table.high[0] == pytest.approx(-0.01 + 2.262 * 0.01 / 9 / 3, abs=1e-6)
    results.to_csv(tmp_path / "results.csv", index=False)
    assert compare(tmp_path, "mine", "gcn+ts", "accuracy").verdict[1] == "holds"
    row = r"paper & my\_graph & 10 & -0.0100 & -0.0108 & -0.0092 &  & holds &  \\"
    assert row in table.to_latex() and r"seeds\_needed" in table.to_latex()


def test_a_published_effect_stands_beside_ours(results):
    renamed = results.replace({"mine": "gcso", "gcn+ts": "gcn", "my_graph": "cora"})
    assert compare(renamed, "gcso", "gcn").published[0] == pytest.approx(0.0922 - 0.0990)


def test_bad_input_is_named(results):
    with pytest.raises(ValueError, match="Unknown method 'min'"):
        compare(results, "min", "gcn+ts")
    with pytest.raises(ValueError, match="no common graph"):
        compare(results, "mine", "gcn+ts", "nll")
    with pytest.raises(ValueError, match="different values"):
        compare(pd.concat([results, results.assign(value=0)]), "mine", "gcn+ts")
