import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.feature_extraction.text import TfidfTransformer

from gcso.methods.links import walks
from gcso.methods.links.evidence import PairEvidence
from gcso.methods.links.pairs import LinkGraph
from tests.graphs import communities
from tests.methods.links.graphs import CPU


def pairs_of(nodes):
    return torch.randint(nodes, (2, 2000), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("batch", [walks.BATCH_ENTRIES, 300])
def test_walks_and_degrees_equal_the_dense_ones(batch, monkeypatch):
    monkeypatch.setattr(walks, "BATCH_ENTRIES", batch)
    graph, pairs = LinkGraph(communities(), CPU), pairs_of(240)
    a_hat, evidence = graph.a_hat.dense(), PairEvidence(graph)(pairs)
    for name, power in (("two-step walks", 2), ("three-step walks", 3)):
        expected = (1000 * a_hat.matrix_power(power)[*pairs]).log1p()
        torch.testing.assert_close(evidence[name], expected)
    degree = a_hat.count_nonzero(1)[pairs].float()
    torch.testing.assert_close(evidence["lower degree"], degree.amin(0).log())
    torch.testing.assert_close(evidence["higher degree"], degree.amax(0).log())
    assert torch.equal(evidence["an isolated end"].bool(), (degree == 1).any(0))


def test_similarities_equal_the_dense_cosines():
    data, (u, v) = communities(), pairs_of(240)
    data.x = (data.x > 1).float()  # sparse, like words
    graph = LinkGraph(data, CPU)
    words = torch.tensor(TfidfTransformer().fit_transform(data.x.numpy()).toarray()).float()
    own = torch.nn.functional.normalize(words - words.mean(0))
    hops = [graph.a_hat.dense().matrix_power(k) @ own for k in range(5)]

    def cosine(a, b):
        return torch.cosine_similarity(a[u], b[v])

    expected = {
        "features": cosine(words, words),
        "components": cosine(own, own),
        "components, one hop": cosine(hops[1], hops[1]),
        "components, four hops": cosine(hops[4], hops[4]),
        "each end with the other's surroundings": cosine(own, hops[2]) + cosine(hops[2], own),
    }
    found = PairEvidence(graph)(torch.stack([u, v]))
    torch.testing.assert_close({name: found[name] for name in expected}, expected)


def test_the_work_of_walks_grows_only_as_a_hub_does(monkeypatch):
    sizes, original = [], walks.batches

    def counting(entries):
        sizes[-1] += entries.sum()
        return original(entries)

    monkeypatch.setattr(walks, "batches", counting)
    for leaves in (200, 2000):
        leaf = np.arange(1, leaves + 1)
        star = sp.csr_array((np.ones(leaves), (0 * leaf, leaf)), (leaves + 1, leaves + 1))
        sizes.append(0)
        u, v = np.concatenate([0 * leaf, leaf[::-1]]), np.concatenate([leaf, leaf])
        found = walks.three_step_walks(star + star.T, u, v)
        assert found.tolist() == [leaves] * leaves + [0] * leaves
    assert sizes[1] == 10 * sizes[0]
