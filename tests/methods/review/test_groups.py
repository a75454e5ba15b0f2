import pytest
import torch
from sklearn.metrics import adjusted_rand_score
from torch.nn import functional as F
from torch_geometric.data import Data

import gcso
from gcso.methods.review.groups import least_cosine, merge
from tests.graphs import planted


def sure_of(data, known):
    return F.one_hot(data.y.where(data.y >= 0, known)).float()


@pytest.mark.parametrize("hidden", [[400], [400, 200], [500, 400, 300, 200]])
def test_the_hidden_classes_are_found_and_counted(hidden):
    sizes = [300] * 4 + hidden
    data, _ = planted(sizes, known=4)
    truth = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes)) - 4
    groups = gcso.find_groups(sure_of(data, 4), Data(data.x, data.edge_index))
    assert (groups[truth < 0] == -1).all()
    assert groups[truth >= 0].bincount().tolist() == pytest.approx(hidden, abs=25)
    assert adjusted_rand_score(truth[truth >= 0], groups[truth >= 0]) > 0.9


def test_merging_by_hand():
    assert least_cosine(torch.tensor([[0.8, 0], [0, 0.6]])) == pytest.approx(0.3 * 0.5)
    means, sizes = torch.tensor([[1, 0], [0, 1], [0.8, 0.2]]), torch.tensor([3.0, 1, 1])
    torch.testing.assert_close(merge(means, sizes, 0.5), torch.tensor([[0.95, 0.05], [0, 1]]))


@pytest.mark.parametrize("sparse", [False, True])
def test_a_group_is_described(sparse):
    data, _ = planted([300] * 4, known=3)
    data.x[900:] = (data.x[900:] + data.x[300:600]) / 1.5  # so it resembles class 1
    data.x[900:, 7] += 6
    data.x = F.pad(data.x.relu(), (0, 60)) if sparse else data.x
    probs = sure_of(data, 3)
    (group,) = gcso.describe_groups(gcso.find_groups(probs, data), probs, data)
    column = data.x[:, 7]
    contrast = (column[900:].mean() - column[:900].mean()) / column.std(correction=0)
    assert (group.size, group.features[0], group.nearest_class) == (300, 7, 1)
    assert (
        group.contrasts[0] == pytest.approx(float(contrast), rel=1e-3) and min(group.typical) >= 900
    )


def test_no_unknown_node_one_or_no_such_column():
    data, logits = planted([200] * 3, known=3)
    probs = F.pad(logits.softmax(1), (0, 1))
    assert (gcso.find_groups(probs, data) == -1).all()
    lone = int(data.rest.nonzero()[0])
    probs[[lone, int(data.train_mask[0])]] = torch.eye(4)[3]
    assert (gcso.find_groups(probs, data) == 0).nonzero().tolist() == [[lone]]
    with pytest.raises(ValueError, match="last column"):
        gcso.find_groups(logits.softmax(1), data)
