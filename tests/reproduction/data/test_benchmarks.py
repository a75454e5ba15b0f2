import gzip
import zipfile

import numpy as np
import pytest
import torch
from torch_geometric.io import read_npz, read_planetoid_data

import gcso
from gcso.reproduction.data.benchmarks import BENCHMARKS
from gcso.reproduction.data.splits import draw_labels
from gcso.reproduction.experiments.settings import SETTINGS

TABLE_2 = {
    "cora": (2708, 10556, 1433),
    "citeseer": (3327, 9104, 3703),
    "pubmed": (19717, 88648, 500),
    "chameleon": (2277, 36101, 2325),
    "cs": (18333, 163788, 6805),
    "physics": (34493, 495924, 8415),
    "computers": (13752, 491722, 767),
}


@pytest.mark.parametrize("name", TABLE_2)
def test_loaders_give_the_papers_counts(name, needs):
    needs(name)
    raw = BENCHMARKS[name].raw()
    assert (len(raw.y), raw.edge_index.shape[1], raw.x.shape[1]) == TABLE_2[name]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["citeseer", "photo"])
def test_readers_agree_with_pyg(name, needs):
    needs(name)
    raw, path = BENCHMARKS[name].raw(), BENCHMARKS[name].fetch()[0]
    theirs = read_npz(str(path)) if name == "photo" else read_planetoid_data(str(path.parent), name)
    assert np.array_equal(raw.x.toarray(), theirs.x) and np.array_equal(raw.y, theirs.y)
    assert sorted(raw.edge_index.T.tolist()) == sorted(theirs.edge_index.T.tolist())
    if raw.split:
        masks = theirs.train_mask, theirs.val_mask, theirs.test_mask
        assert all(map(np.array_equal, raw.split, map(np.flatnonzero, masks)))


@pytest.mark.parametrize("name", ["digits", "cora", "chameleon", "photo"])
def test_the_protocol(name, needs):
    needs(name)
    data = gcso.load_dataset(name)
    assert data.is_undirected()
    assert (data.edge_index[0] == data.edge_index[1]).sum() == data.num_nodes
    assert torch.equal(data.y == -1, data.ood_mask)
    assert data.y.max() == len(BENCHMARKS[name].id_classes) - 1
    assert (data.train_mask.int() + data.val_mask + data.test_mask).max() == 1
    assert not data.ood_mask[data.train_mask | data.val_mask].any()
    assert data.ood_mask[data.test_mask].any()
    assert torch.equal(data.train_mask, gcso.load_dataset(name, 1).train_mask) == (name == "cora")
    if name == "chameleon":
        assert data.y[:500][data.train_mask[:500]].bincount().tolist() == [20] * 3
        assert data.y[500:1000][data.val_mask[500:1000]].bincount().tolist() == [30] * 3
        assert data.test_mask.nonzero()[:, 0].tolist() == list(range(1200, 2277))
    if name == "cora":
        torch.testing.assert_close(data.x.sum(1), torch.ones(2708))
    if name == "photo":
        assert (data.num_nodes, data.x.unique().tolist()) == (7487, [0, 1])


def test_classes_and_labelling_are_parameters():
    data, original = (
        gcso.load_dataset("digits", id_classes=[9, 3], per_class=(5, 7)),
        BENCHMARKS["digits"].raw().y,
    )
    assert set(original[data.y == 0]) == {9} and set(original[data.y == 1]) == {3}
    assert [data.y[mask].bincount().tolist() for mask in (data.train_mask, data.val_mask)] == [
        [5, 5],
        [7, 7],
    ]
    degree = np.tile([1, 1000], 5000)
    train, val, _ = draw_labels(np.arange(10_000) // 5000, degree, None, "degree", (100, 100), 0)
    assert (degree[train | val] > 1).mean() == pytest.approx(0.91, abs=0.04)
    data.x.zero_()
    assert gcso.load_dataset("digits").x.any()
    with pytest.raises(ValueError, match="cora, citeseer"):
        gcso.load_dataset("coral")


def test_settings(needs):
    needs("cora")
    paper, deleted, known, dev = (
        SETTINGS[s].load(BENCHMARKS["cora"], 0)
        for s in ("paper", "ood-deleted", "all-known", "dev")
    )
    assert torch.equal(deleted.y, paper.y[~paper.ood_mask])
    assert torch.equal(deleted.x.to_dense(), paper.x.to_dense()[~paper.ood_mask])
    assert not known.ood_mask.any()
    assert not (dev.test_mask & paper.test_mask).any() and not (dev.ood_mask & paper.ood_mask).any()


def test_arxiv_loads_from_its_zip_twice(tmp_path, monkeypatch):
    monkeypatch.setenv("GCSO_DATA", str(tmp_path))
    files = {
        "raw/node-feat": "0.5,-1\n2,3\n4,5\n",
        "raw/edge": "0,1\n2,1\n",
        "raw/node-label": "0\n1\n2\n",
    }
    files |= {"split/time/train": "0\n", "split/time/valid": "1\n", "split/time/test": "2\n"}
    (tmp_path / "ogbn_arxiv").mkdir()
    with zipfile.ZipFile(tmp_path / "ogbn_arxiv/arxiv.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(f"arxiv/{name}.csv.gz", gzip.compress(text.encode()))
    for _ in range(2):
        data = gcso.load_dataset("arxiv", id_classes=[0, 1])
        assert (data.y.tolist(), data.x[0].tolist(), data.num_edges) == ([0, 1, -1], [0.5, -1], 7)
        assert torch.equal(
            torch.stack([data.train_mask, data.val_mask, data.test_mask]), torch.eye(3).bool()
        )
