"""GNNSafe's energy, its share of OOD nodes and its probabilities."""

import pytest
import torch
from torch_geometric.data import Data

import gcso
from gcso.methods import metrics
from gcso.methods.detectors import smoothed_energy
from tests.graphs import communities, on_cpu, overconfident_logits, path


def with_energies(known, unlabelled):
    """Logits with these energies, on a graph with no edges whose first nodes validate."""
    energy = torch.cat([torch.as_tensor(known), torch.as_tensor(unlabelled)]).float()
    logits = torch.tensor([0.75, 0.25]).log() - energy[:, None]
    y = (torch.arange(len(energy)) % 4 == 3).long()
    return logits, Data(edge_index=torch.zeros(2, 0).long(), y=y, val_mask=range(len(known)))


def test_the_energy_by_hand():
    graph, z = on_cpu(communities()), overconfident_logits(communities()) / 4
    torch.testing.assert_close(smoothed_energy(z, graph, rounds=0), -z.logsumexp(1))
    torch.testing.assert_close(smoothed_energy(z + 3, graph), smoothed_energy(z, graph) - 3)
    torch.testing.assert_close(smoothed_energy(z, graph)[-5:], -z.logsumexp(1)[-5:])
    on_path = smoothed_energy(torch.tensor([[-4.0], [0], [0]]), on_cpu(path(3)))
    assert on_path.tolist() == [1.5, 1, 0.5]


def test_the_share_and_the_probabilities_by_hand():
    """Two of ten unlabelled nodes lie below the known median. So four are known, and six not."""
    unlabelled = [0.0, 1, 3, 4, 6, 6, 7, 8, 9, 9]
    logits, data = with_energies([0.0, 2, 2, 4], unlabelled)
    fitted = gcso.GNNSafe().fit(logits, data)
    probs = fitted.predict_proba(logits, data)[4:]
    assert fitted.ood_share_ == pytest.approx(0.6)
    assert float(probs[:, -1].mean()) == pytest.approx(0.6)
    log_odds = probs[:, -1].logit()  # they rise by 1 with each deviation of the known energies, √2
    expected = torch.tensor(unlabelled) / 2**0.5
    torch.testing.assert_close(log_odds - log_odds[0], expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(probs[:, 0], 0.75 * (1 - probs[:, -1]))


@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
def test_a_planted_share_is_found(share):
    energy = torch.randn(2, 10_000, generator=torch.Generator().manual_seed(0))
    logits, data = with_energies(energy[0], energy[1] + 4 * (torch.arange(10_000) < share * 10_000))
    assert gcso.GNNSafe().fit(logits, data).ood_share_ == pytest.approx(share, abs=0.03)


@pytest.mark.parametrize(
    "coarse", [lambda z: z.bfloat16().log_softmax(1), lambda z: z.log_softmax(1).round(decimals=2)]
)
def test_coarse_log_probabilities_score_as_exact_ones_do(coarse):
    data = communities()
    ood = torch.arange(240) >= 190
    logits = overconfident_logits(data) * torch.where(ood, 0.1, 1)[:, None]
    exact, found = (
        gcso.GNNSafe().fit_predict_proba(outputs, data)[:, -1]
        for outputs in (logits.log_softmax(1), coarse(logits))
    )
    assert metrics.auroc(found, ood) > 0.75
    torch.testing.assert_close(found, exact, atol=0.03, rtol=0)
