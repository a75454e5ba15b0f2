"""GETS against its equations, written out densely."""

import math

import pytest
import torch
from torch.nn import functional as F

import gcso
from gcso.methods.calibrators import gets
from gcso.methods.graph import normalise
from tests.graphs import communities, on_cpu, overconfident_logits


def test_the_experts_read_every_non_empty_subset_of_the_sources():
    subsets = set(map(frozenset, gets.EXPERT_SOURCES))
    assert len(subsets) == 7 and all(subsets)
    assert frozenset.union(*subsets) == {"logits", "features", "degree"}


def test_its_probabilities_equal_the_dense_equations():
    data = communities(directed=True, weighted=True)
    graph, z = on_cpu(data), overconfident_logits(data)
    fitted = gcso.GETS(epochs=10, lr=0.01, device="cpu").fit(z, data)
    state, a_hat = fitted.state_, normalise(graph.adjacency).dense()
    degree = state["degree_embedding"][(a_hat > 0).sum(1)]

    def expert(m):
        def weight(name):
            return state[f"experts.{m}.{name}"]

        sources, given = gets.EXPERT_SOURCES[m], {"logits": z, "degree": degree}
        inputs = [given[s] if s in given else data.x @ weight("feature_map") for s in sources]
        w1 = torch.cat([weight(f"w1.{source}") for source in sources])
        hidden = (a_hat @ torch.cat(inputs, 1) @ w1 + weight("b1")).relu()
        return a_hat @ hidden @ weight("w2") + weight("b2")

    scores = data.x @ state["gate.feature_map"] @ state["gate.from_features"]
    scores = (scores + z @ state["gate.from_logits"])[:, :7]
    shares = scores.where(scores >= scores.kthvalue(6, keepdim=True).values, -math.inf).softmax(1)
    mixed = sum(shares[:, m, None] * expert(m) for m in range(7))
    torch.testing.assert_close(fitted.predict_proba(z, data), (z * F.softplus(mixed)).softmax(1))


def test_the_imbalance_by_hand():
    """One node picks the first of three experts. That one must beat 1, and the others 2."""
    scores = torch.tensor([[2.0, 1, 0]])
    load = torch.distributions.Normal(0, 1).cdf(torch.tensor([1.0, -1, -2]) / 2)
    expected = 3 + load.var() / load.mean() ** 2  # the importance (1, 0, 0) has a CV² of 3
    torch.testing.assert_close(gets.imbalance(scores, scores, torch.full((1, 3), 2.0), 1), expected)


def test_the_penalty_evens_out_the_experts_use():
    data = communities()
    z = overconfident_logits(data)

    def unevenness(balance):
        fitted = gcso.GETS(epochs=15, lr=0.02, balance=balance, device="cpu").fit(z, data)
        scores, spread = fitted._restored(z.device).gate(z, on_cpu(data).x)
        noise = torch.randn(240, 7, generator=torch.Generator().manual_seed(0))
        return gets.imbalance(scores, scores + spread * noise, spread, 2)

    assert unevenness(10) < unevenness(0) / 2


def test_predictions_can_change_only_if_every_class_has_a_validation_node():
    data = communities()
    z, calibrator = overconfident_logits(data) + 4, gcso.GETS(epochs=10, lr=0.01, device="cpu")
    assert (calibrator.fit_predict_proba(z, data).argmax(1) != z.argmax(1)).any()
    data.val_mask &= data.y != 1
    assert torch.equal(calibrator.fit_predict_proba(z, data).argmax(1), z.argmax(1))


def test_mistakes_are_named():
    data = communities()
    z = overconfident_logits(data)
    with pytest.raises(ValueError, match="chosen experts 7"):
        gcso.GETS(chosen=7).fit(z, data)
    fitted = gcso.GETS(epochs=1).fit(z, data)
    with pytest.raises(ValueError, match="12 features, not 5"):
        fitted.predict_proba(z, data.update({"x": data.x[:, :5]}))
