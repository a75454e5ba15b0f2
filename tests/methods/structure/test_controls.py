import pytest
import torch
from torch_geometric.data import Data

from gcso.methods.graph import Graph
from gcso.methods.structure import controls
from tests.graphs import communities


def test_controls():
    graph = Graph(communities(), torch.device("cpu"))
    edges = torch.tensor([[0, 1, 0, 1, 2, 1, 2], [0, 0, 1, 1, 1, 2, 2]])
    data = Data(edge_index=edges, num_nodes=3)
    assert controls.uniform(data).tolist() == pytest.approx([1, 0.6, 0.6, 1, 0.6, 0.6, 1])
    lowered = controls.oracle(data, torch.tensor([False, False, True]))
    assert lowered.tolist() == pytest.approx([1, 1, 1, 1, 0.6, 0.6, 1])
    weight = graph.edge_index.sum(0).float()
    dealt = controls.shuffled(Data(edge_index=graph.edge_index, edge_weight=weight, num_nodes=240))
    assert torch.equal(dealt, dealt[graph.reverse])
    assert torch.equal(dealt.sort().values, weight.sort().values)
    assert (dealt != weight).float().mean() > 0.9
