"""The review loop in files."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gcso
from gcso.own_graph import sheet
from tests.graphs import planted

NAMES = np.array(["cat", "parrot", "type 1", "fish"])  # nobody has labelled a fish


@pytest.fixture
def loop(tmp_path):
    """Runs the command on a graph with a hidden class. Also gives the true labels by id."""
    data, logits = planted([400, 400, 400, 500], known=3)
    ids = np.array([f"n{i}" for i in range(data.num_nodes)])
    nodes = pd.DataFrame({"id": ids, "label": np.where(data.rest, "", NAMES[data.y]), "split": ""})
    nodes.loc[data.train_mask, "split"], nodes.loc[data.val_mask, "split"] = "train", "val"
    nodes[[f"logit_{name}" for name in NAMES[:3]]] = logits
    nodes[[f"f{i}" for i in range(24)]] = data.x
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    edges = pd.DataFrame(ids[data.edge_index.T], columns=["source", "target"])
    edges.to_csv(tmp_path / "edges.csv", index=False)

    def run(filled=None, **options):
        if filled is not None:
            options["reviewed"] = tmp_path / "filled.csv"
            filled.to_csv(options["reviewed"], index=False)
        files = (tmp_path / name for name in ("nodes.csv", "edges.csv", "out"))
        return gcso.calibrate(*files, **options)

    run()
    blank, truth = pd.read_csv(tmp_path / "out/review.csv"), pd.Series(NAMES[data.y], ids)
    assert len(blank) == 200 and blank.label.isna().all()
    return run, blank.assign(label=truth[blank.id].to_numpy()), truth


def test_the_loop_accepts_within_the_target_and_never_overwrites_answers(loop, tmp_path):
    run, filled, truth = loop
    path = tmp_path / "out/review.csv"
    filled.to_csv(path, index=False)
    answers = path.read_bytes()
    assert "NOT used" in str(run())

    result = run(reviewed=path, max_error=0.1, review_size=300)
    out = pd.read_csv(tmp_path / "out/predictions.csv", index_col="id")
    accepted, unknown = out[out.decision == "accept"], out[out.decision == "unknown"]
    assert len(accepted) > 1000 and (accepted.prediction != truth[accepted.index]).mean() < 0.13
    assert len(unknown) > 300 and (truth[unknown.index] == "fish").mean() > 0.95
    assert out.group.notna().tolist() == (out.decision == "unknown").tolist()
    assert f"new classes: fish ({(filled.label == 'fish').sum()})" in str(result)

    longer = pd.read_csv(tmp_path / "out/review-1.csv")
    assert path.read_bytes() == answers and len(longer) == 300 and longer[:200].equals(filled)


def test_a_sheet_may_be_sorted_half_filled_or_extended(loop):
    run, filled, truth = loop
    half = run(filled[:100]).findings.review
    assert (len(half.sample_), len(half.skipped_)) == (100, 0)

    picked = truth.drop(filled.id)[-30:].rename("label").rename_axis("id").reset_index()
    untidy = pd.concat([filled.assign(label=filled.label.str.upper()[:100]), picked])
    review = run(untidy.sort_values("id")).findings.review
    assert review.ood_share_interval_ == half.ood_share_interval_
    assert (review.answers_ >= 0).sum() > 120


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda f: f.assign(label=f.label.mask(f.label == "fish")), r"skips \d+ rows"),
        (lambda f: f[f.label != "fish"], r"lacks \d+ nodes"),
    ],
)
def test_passing_over_the_hard_rows_accepts_no_more(spoil, said, loop):
    run, filled, _ = loop
    whole, spoilt = run(filled, max_error=0.1), run(spoil(filled), max_error=0.1)
    assert pd.Series([str(spoilt)]).str.contains(said).item()
    accepted = [int(r.findings.acceptance.accepted.sum()) for r in (whole, spoilt)]
    assert 0 < accepted[1] <= accepted[0] + 10  # the last few rows may be lost from the sample
    assert spoilt.findings.review.ood_share_interval_.high > 0.3


def test_a_stale_sample_gives_no_bound(loop):
    run, filled, _ = loop
    result = run(filled, seed=1, max_error=0.2)
    assert "stale" in str(result) and "accept" not in result.predictions()["decision"].to_pylist()


def test_a_misspelling_is_named_and_two_answers_are_refused(loop):
    run, filled, _ = loop
    filled.loc[:2, "label"] = ["parot", "type 2", "?"]
    result = run(pd.concat([filled, pd.DataFrame({"id": ["gone"], "label": ["cat"]})]))
    assert len(result.findings.review.skipped_) == 2
    for words in [
        "'parot' looks like a misspelling of 'parrot'",
        "type 2 (1)",
        "no node has: gone",
    ]:
        assert words in str(result)
    with pytest.raises(ValueError, match=r"row 202: .* in another row"):
        run(pd.concat([filled, filled[:1].assign(label="cat")]))


def test_a_repeated_misspelling_is_not_taken_for_a_new_class(loop):
    run, filled, _ = loop
    filled.loc[:2, "label"] = "parot"
    with pytest.raises(ValueError, match="misspelling of 'parrot', and 3 rows have it"):
        run(filled)


def test_the_draw_is_even_and_follows_the_ids_not_the_rows():
    ids = np.arange(1000).astype(str)
    order = ids[sheet.drawing_order(pa.array(ids), ids == "7", 0)]
    grown = np.arange(1100)[::-1].astype(str)
    later = grown[sheet.drawing_order(pa.array(grown), grown == "7", 0)]
    assert later[np.isin(later, ids)].tolist() == order.tolist()
    assert abs(np.corrcoef(order.astype(int), np.arange(1000))[0, 1]) < 0.1
    relabelled = ids[sheet.drawing_order(pa.array(ids), ids == "8", 0)]
    assert np.isin(relabelled[:100], order[:100]).mean() < 0.3


def test_labelling_all_that_was_not_accepted_keeps_what_was(loop):
    run, filled, truth = loop
    first = run(filled, max_error=0.03)
    found = first.findings
    left = truth[found.unlabelled & ~found.answered & ~found.acceptance.accepted.numpy()]
    extended = pd.concat([filled, left.rename("label").rename_axis("id").reset_index()])
    second = run(extended, max_error=0.03).findings
    assert len(second.review.sample_) < 220 and not len(second.review.skipped_)
    assert second.acceptance.accepted.sum() > 0.9 * found.acceptance.accepted.sum() > 0


def test_a_sheet_that_was_written_with_answers_is_the_users(loop, tmp_path):
    run, filled, truth = loop
    picked = truth.drop(filled.id)[-30:].rename("label").rename_axis("id").reset_index()
    run(pd.concat([filled, picked]))
    run(seed=1)
    assert pd.read_csv(tmp_path / "out/review.csv").label.count() == 230


def test_question_marks_at_the_end_are_skipped_rows(loop):
    run, filled, _ = loop
    filled.loc[170:, "label"] = "?"
    assert len(run(filled).findings.review.skipped_) == 30


def test_a_loaded_model_keeps_its_sample_without_a_split_column(loop, tmp_path):
    run, filled, _ = loop
    fitted = run(filled).findings.acceptance.accepted
    pd.read_csv(tmp_path / "nodes.csv").drop(columns=["split", "label"]).to_csv(
        tmp_path / "nodes.csv", index=False
    )
    loaded = run(filled, load=tmp_path / "out/calibrator.safetensors").findings.acceptance.accepted
    assert fitted.any() and (fitted != loaded).sum() < 5
