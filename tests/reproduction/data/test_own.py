import pytest
import torch

import gcso
from gcso.reproduction.experiments import profiles
from gcso.reproduction.experiments.cells import Cell
from tests.graphs import communities

pytestmark = pytest.mark.usefixtures("registry")


def test_a_pretrained_models_train_nodes_are_never_tested():
    data = communities()
    memorised = 9 * torch.eye(3)[torch.where(data.train_mask, data.y, (data.y + 1) % 3)]
    gcso.register_dataset("mine", data)
    gcso.register_method("pretrained", model=lambda data: memorised)
    assert [gcso.run("pretrained", "mine", seed)["accuracy"] for seed in (0, 1)] == [0, 0]
    settings = {cell.setting for cell in profiles.profile("quick", ["mine"]).cells()}
    assert settings == {"paper", "all-known", "ood-deleted", "mlp", "concat"}  # none draws labels


def test_other_classes_become_ood_and_unlabelled_nodes_do_not():
    data = communities()
    data.y[-3:] = -1
    gcso.register_dataset("mine", data, id_classes=[2, 0])
    data.x.zero_()
    loaded = gcso.load_dataset("mine")
    assert loaded.x.any() and loaded.y[:6].tolist() == [1, -1, 0] * 2
    assert torch.equal(loaded.ood_mask, data.y == 1)
    assert torch.equal(loaded.train_mask, data.train_mask & (data.y != 1))
    assert loaded.test_mask.nonzero()[:, 0].tolist() == list(range(140, 237))


def test_seeds_take_turns_over_stored_splits_and_the_key_covers_the_masks():
    data = communities()
    gcso.register_dataset("mine", data)
    key, train, val = Cell("gcn", "mine", 0).key, data.train_mask, data.val_mask
    data.train_mask, data.val_mask = torch.stack([train, val], 1), torch.stack([val, train], 1)
    gcso.register_dataset("mine", data)
    assert [int(gcso.load_dataset("mine", s).train_mask.sum()) for s in range(3)] == [60, 80, 60]
    assert Cell("gcn", "mine", 0).key != key


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test_mask": torch.arange(100, 240)}, "shares 40 nodes"),
        ({"val_mask": None}, "no `val_mask`"),
        ({"y": torch.arange(240) // 80}, "Class 2 has no node.*id_classes"),
        ({"x": None}, "with x and edge_index"),
    ],
)
def test_a_bad_graph_is_refused_at_once(change, message):
    with pytest.raises(ValueError, match=message):
        gcso.register_dataset("mine", communities().update(change))
