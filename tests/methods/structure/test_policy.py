import pytest
import torch

from gcso.methods.graph import Graph
from gcso.methods.structure.ddpg import Actor
from gcso.methods.structure.policy import edge_actions
from gcso.methods.structure.states import Standardiser
from tests.graphs import communities

CPU = torch.device("cpu")


@pytest.mark.parametrize("sparse", [False, True])
def test_whole_graph_weights_equal_the_actor_on_each_edge(sparse):
    torch.manual_seed(0)
    data = communities(directed=True)
    data.x = (data.x - 1.5).relu() if sparse else data.x
    graph, actor = Graph(data, CPU), Actor(12).eval()
    x = (data.x - data.x.mean(0)) / data.x.std(0, correction=0)
    direct = actor(x[graph.edge_index].mean(0))
    torch.testing.assert_close(edge_actions(graph, actor, Standardiser.of(graph.x)), direct)
