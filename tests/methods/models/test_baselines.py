"""What GKDE, OODGAT and HyperU-GCN have in common."""

import pytest
import torch

from gcso.methods import metrics
from gcso.methods.models.gkde import gkde
from gcso.methods.models.hyperu import hyperu_gcn
from gcso.methods.models.oodgat import oodgat
from tests.graphs import communities


@pytest.mark.parametrize(("model", "epochs"), [(gkde, 30), (oodgat, 70), (hyperu_gcn, 15)])
def test_it_learns_the_same_under_any_torch_settings(model, epochs):
    data = communities()
    found = model(data, epochs=epochs, device="cpu")
    logits = found if model is hyperu_gcn else found.logits
    assert metrics.accuracy(logits[140:].softmax(1), data.y[140:]) > 0.7
    with torch.autocast("cpu"), torch.device("meta"):
        again = model(data, epochs=epochs, device="cpu")
    torch.testing.assert_close(again, found, atol=0, rtol=0)


@pytest.mark.parametrize("model", [gkde, oodgat])
@pytest.mark.parametrize("layout", ["dense", "sparse"])
def test_the_scale_of_each_nodes_features_is_ignored(model, layout):
    data = communities()
    if layout == "sparse":
        data.x = data.x * (torch.rand(data.x.shape, generator=torch.manual_seed(0)) < 0.2)
    before = model(data, epochs=10, device="cpu")
    data.x = data.x * 2.0 ** (torch.arange(len(data.x)) % 9)[:, None]
    torch.testing.assert_close(model(data, epochs=10, device="cpu"), before)
