import pytest
import torch

from gcso.methods.matrices import Sparse, as_matrix
from gcso.methods.structure.states import SparseStore, Standardiser, StateLayer


def test_standardised_sparse_features_equal_the_formula_even_with_a_large_mean():
    torch.manual_seed(0)
    x = torch.rand(500, 20) * (torch.rand(500, 20) < 0.1)
    x[:, 0], x[:, 1], x[:, 2] = 0, 0.1, 2000 + torch.arange(500) % 3
    assert isinstance(as_matrix(x), Sparse)
    expected = ((x.double() - x.double().mean(0)) / x.double().std(0, correction=0)).float()
    expected[:, :2] = 0
    torch.testing.assert_close(Standardiser.of(as_matrix(x))(x), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("blank_scale", [0, 1])
def test_sparse_states_give_the_outputs_and_gradients_of_a_linear_layer(blank_scale):
    torch.manual_seed(0)
    blank = blank_scale * torch.randn(30)
    states = blank + torch.randn(6, 30) * (torch.rand(6, 30) < 0.2)
    states[1] = blank
    store, layer, plain = SparseStore(blank), StateLayer(30, 4), torch.nn.Linear(30, 4)
    plain.load_state_dict({"weight": layer.weight.T, "bias": layer.bias})
    store.put(torch.arange(6), states)
    slots, pull = torch.tensor([5, 1, 0, 5]), torch.randn(4, 4)
    ours, expected = layer(store.take(slots)), plain(states[slots])
    torch.testing.assert_close(ours, expected)
    ours.backward(pull)
    expected.backward(pull)
    torch.testing.assert_close(layer.weight.grad, plain.weight.grad.T)
    torch.testing.assert_close(layer.bias.grad, plain.bias.grad)
