"""Each baseline against its equations, worked by hand or written out densely."""

import math

import pytest
import torch
from torch.nn import functional as F
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

import gcso
from gcso.methods.calibrators import cagcn, gats, gets
from gcso.methods.detectors import smoothed_energy
from gcso.methods.graph import Graph, normalise
from gcso.methods.matrices import Dense
from gcso.methods.models import gcn, gkde, hyperu, oodgat
from tests.graphs import communities, overconfident_logits

CPU = torch.device("cpu")


@pytest.fixture
def graph():
    torch.manual_seed(0)
    return Graph(communities(), CPU)


@pytest.fixture
def z():
    return overconfident_logits(communities()) / 4


def path(nodes, **fields):
    index = torch.arange(nodes - 1)
    return Graph(
        Data(edge_index=to_undirected(torch.stack([index, index + 1])), num_nodes=nodes, **fields),
        CPU,
    )


def test_cagcn_scale_and_penalty(graph, z):
    layers = gcn.Layers(Dense(z), normalise(graph.adjacency))
    p = {name: 0 * value for name, value in gcn.initial(3, 16, 1).items()}
    assert cagcn.scale(p, layers)[:, 0].tolist() == pytest.approx([math.log(2.1)] * 240)
    for bias, expected in ((-1e4, math.log(1.1)), (1e4, 1e4)):
        assert cagcn.scale(p | {"b2": torch.tensor([bias])}, layers)[0].item() == pytest.approx(
            expected
        )
    probs = torch.tensor([[1.0, 0, 0], [1, 0, 0], [0.6, 0.3, 0.1]])
    assert cagcn.margin_penalty(probs, torch.tensor([0, 1, 0])).tolist() == pytest.approx(
        [0, 1, 0.7]
    )


def test_gats_equals_its_dense_equations(graph, z):
    p = {
        "theta": torch.randn(3, 8),
        "gamma": torch.tensor([1.5, 0.7]),
        "omega": torch.tensor(2.0),
        "t0": torch.tensor(0.3),
    }
    near, c = graph.adjacency.dense() > 0, z.softmax(1).amax(1)
    gamma = torch.where(near[:, graph.train].any(1), 0.7, 1).index_fill(0, graph.train, 1.5)
    alpha = F.leaky_relu(z @ z.T / gamma.outer(gamma), 0.2).masked_fill(~near, -math.inf).softmax(1)
    s = ((z - z.amin(1, True)) / (z.amax(1, True) - z.amin(1, True))).sort(1).values
    delta = c - near.float() @ c / near.sum(1)
    expected = 0.3 + F.softplus(2 * delta[:, None] + (alpha * gamma) @ s @ p["theta"]).mean(1, True)
    nodes = torch.arange(40, 240)  # the last are isolated
    temperatures = gats.Temperatures(z, graph, nodes, graph.train)
    torch.testing.assert_close(temperatures(p), expected[nodes])
    torch.testing.assert_close(
        gats.Temperatures(z.flip(1), graph, nodes, graph.train)(p), expected[nodes]
    )
    flat = temperatures(p | {"theta": torch.zeros(3, 8), "omega": torch.tensor(0.0)})
    torch.testing.assert_close(flat, torch.full_like(flat, 0.3 + math.log(2)))


def test_gets_gate_and_experts(graph, z):
    gate = gets.gate(torch.randn(20, 7), 2)
    assert (gate > 0).sum(1).tolist() == [2] * 20
    torch.testing.assert_close(gate.sum(1), torch.ones(20))
    assert len(gets.READS.sum(1).T.unique(dim=0)) == 7  # every non-empty subset of the sources

    p, embedding = gcso.GETS()._initial(12, 3), torch.randn(50, 16)
    mixture = gets.Mixture(z, graph, torch.arange(240), embedding, k=1)
    # The last expert reads all three sources, and is the fourth reader of each.
    a_hat, degree = normalise(graph.adjacency).dense(), embedding[graph.adjacency.pattern.counts]
    inputs = torch.cat([z, graph.x.dense() @ p["map"][3], degree], 1)
    w1 = torch.cat([p["from_z"][:, 48:], p["from_x"][3], p["from_degree"][:, 48:]])
    expert = a_hat @ (a_hat @ inputs @ w1).relu() @ p["w2"][6]
    torch.testing.assert_close(mixture(p, torch.eye(7)[6].expand(240, 7)), z * F.softplus(expert))
    torch.testing.assert_close(mixture(p | {"w2": 0 * p["w2"]}), z * math.log(2))


def test_gnnsafe_energy(graph, z):
    torch.testing.assert_close(smoothed_energy(z, graph, rounds=0), -z.logsumexp(1))
    torch.testing.assert_close(smoothed_energy(z + 3, graph), smoothed_energy(z, graph) - 3)
    torch.testing.assert_close(smoothed_energy(z, graph)[-5:], -z.logsumexp(1)[-5:])
    assert smoothed_energy(torch.tensor([[-4.0], [0], [0]]), path(3)).tolist() == [1.5, 1, 0.5]


def test_oodgat_layer_equals_its_dense_equations(graph):
    u, a, near = torch.randn(240, 2, 5), 3 * torch.randn(2, 5), graph.adjacency.dense() > 0
    a[1] = 0
    out, score = oodgat.layer(graph.adjacency.pattern.repeat(2), u.flatten(1), a, rate=0)
    s = (u[:, 0] @ a[0]).sigmoid()
    alpha = (1 - (s[:, None] - s).abs()).masked_fill(~near, -math.inf).softmax(1)
    torch.testing.assert_close(out[0], alpha @ u[:, 0])
    torch.testing.assert_close(out[1], near.float() @ u[:, 1] / near.sum(1, True))
    torch.testing.assert_close(score, u[:, 0] @ a[0] / 2)


def test_oodgats_written_gradient_equals_autograds():
    torch.manual_seed(0)
    adjacency = Graph(communities(directed=True), CPU).adjacency
    keep, pull = torch.rand_like(adjacency.values).round(), torch.randn(240, 5)
    inputs = s, u = torch.rand(240, requires_grad=True), torch.randn(240, 5, requires_grad=True)
    alpha = (1 - (s[:, None] - s).abs()).masked_fill(adjacency.dense() == 0, -math.inf).softmax(1)
    plain = (alpha * adjacency.with_values(keep).dense()) @ u
    ours = oodgat.Attend.apply(s, u, adjacency.pattern, keep)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(out, inputs, pull) for out in (ours, plain)))


def test_oodgat_regularisers(z):
    scores = torch.ones(2, 240)
    consistency, flatness, discrepancy = oodgat.regularisers(0 * z, scores, threshold=0.6)
    assert [float(v) for v in (consistency, flatness, discrepancy)] == pytest.approx(
        [-1, math.log(3), -1], abs=1e-4
    )
    assert oodgat.regularisers(z, scores, 0.6)[1] > math.log(3)
    assert oodgat.regularisers(z, -scores, 0.6)[1] == 0


def test_hyperu_equals_its_dense_equations(graph):
    start = torch.tensor([0.3, 0.1, 0.1, 0.1, 3e-4])
    model = hyperu.HyperU(graph, start, lr=0.01)
    torch.testing.assert_close(model.values(model.lam), start)
    assert torch.equal(model.sample(), model.lam)
    h, a_tilde, lam = (
        graph.x.dense(),
        torch.eye(240) + normalise(graph.adjacency).dense(),
        model.lam,
    )
    for depth, p in enumerate(model.layers):
        h = h.relu() if depth else h
        h = (
            p["s"] * (a_tilde @ h @ p["w"] + p["b"])
            + h @ p["v"] * (p["u"] @ lam)
            + p["c"] * (p["u_c"] @ lam)
        )
    torch.testing.assert_close(model.logits(), h)
    torch.testing.assert_close(model.on_val(model.layers, lam, model.a_tilde(1.0)), h[graph.val])


def test_hyperu_steps_touch_only_their_own_parameters(graph):
    model = hyperu.HyperU(graph, torch.tensor([0.3, 0.1, 0.1, 0.1, 3e-4]), lr=0.01)

    def changed_by(step):
        parts = model.weights, [*model.sampler.values(), model.lam]
        before = [[t.clone() for t in part] for part in parts]
        step()
        return [not all(map(torch.equal, old, new)) for old, new in zip(before, parts, strict=True)]

    assert changed_by(model.weight_step) == [True, False]
    assert changed_by(model.hyper_step) == [False, True]


def test_gkde_prior_and_losses():
    line = path(8, y=torch.tensor([0] + [1] * 7), train_mask=[0], val_mask=[7])
    expected = [1 + math.exp(-(d**2) / 2) for d in range(8)]
    assert gkde.kernel_prior(line).T.tolist() == [pytest.approx(expected), [1] * 8]
    assert gkde.vacuity(gkde.concentration(torch.zeros(1, 4))) == 0.5
    alpha, prior = torch.tensor([[3.0, 1]]), torch.tensor([[1.5, 2]])
    oracle = torch.distributions.kl_divergence(*map(torch.distributions.Dirichlet, (alpha, prior)))
    torch.testing.assert_close(gkde.dirichlet_kl(alpha, prior), oracle)
    error = gkde.expected_squared_error(alpha, torch.tensor([[1.0, 0]]))
    assert float(error) == pytest.approx(2 * (0.25**2 + 0.75 * 0.25 / 5))


@pytest.mark.parametrize("model", [gkde.gkde, oodgat.oodgat])
@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_the_scale_of_each_nodes_features_is_ignored(model, layout):
    data = communities()
    if layout == "sparse":
        data.x = data.x * (torch.rand(data.x.shape, generator=torch.manual_seed(0)) < 0.2)
    before = model(data, epochs=20, device="cpu")
    data.x = data.x * 2.0 ** (torch.arange(len(data.x)) % 9)[:, None]
    torch.testing.assert_close(model(data, epochs=20, device="cpu"), before)
