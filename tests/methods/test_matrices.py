"""Each fast product and its gradient, against torch's public dense operators."""

import pytest
import torch

from gcso.methods.matrices import Pattern, Sparse, as_matrix, column_moments, entrywise_dot, matmul


@pytest.mark.parametrize("seed", range(3))
def test_sparse_products_and_gradients_equal_dense_ones(seed):
    torch.manual_seed(seed)
    dense = torch.randn(30, 20) * (torch.rand(30, 20) < 0.1)
    pattern, other, pull = as_matrix(dense).pattern, torch.randn(20, 5), torch.randn(30, 5)
    values = dense[dense != 0].requires_grad_()
    ours = torch.autograd.grad(
        Sparse(pattern, values) @ other.requires_grad_(), [values, other], pull
    )
    torch.testing.assert_close(Sparse(pattern, values) @ other, dense @ other)
    torch.testing.assert_close(ours, ((pull @ other.T)[dense != 0], dense.T @ pull))
    twice = Sparse(pattern.repeat(2), values.detach().repeat(2)).dense()
    assert torch.equal(twice, torch.block_diag(dense, dense))


def test_the_large_dense_product_equals_torch():
    torch.manual_seed(0)
    a, b = torch.randn(200, 300, requires_grad=True), torch.randn(300, 64, requires_grad=True)
    pull, close = torch.randn(200, 64), {"atol": 1e-4, "rtol": 1e-4}
    torch.testing.assert_close(matmul(a, b), a @ b, **close)
    ours, theirs = (torch.autograd.grad(out, [a, b], pull) for out in (matmul(a, b), a @ b))
    torch.testing.assert_close(ours, theirs, **close)


def test_column_moments_equal_torchs_across_blocks():
    torch.manual_seed(0)
    values = torch.randn(3000, 100) * torch.rand(100) + 1000 * torch.randn(100)
    values[:, 0] = 0.1
    mean, variance = column_moments(values)
    expected_variance, expected_mean = torch.var_mean(values.double(), 0, correction=0)
    torch.testing.assert_close(mean, expected_mean, rtol=1e-12, atol=0)
    torch.testing.assert_close(variance, expected_variance, rtol=1e-9, atol=1e-30)


def test_row_softmax_survives_large_scores():
    pattern = Pattern(torch.tensor([0, 2, 3]), torch.tensor([0, 1, 1]), 2)
    assert pattern.softmax(torch.tensor([1e4, 1e4, -1e4])).tolist() == [0.5, 0.5, 1]


def test_entrywise_dots_and_row_sums_equal_dense_ones():
    torch.manual_seed(0)
    present = torch.rand(30, 20) < 0.1
    pattern, a, b = as_matrix(present).pattern, torch.randn(30, 5), torch.randn(20, 5)
    dots = entrywise_dot(pattern, a, b).requires_grad_()
    torch.testing.assert_close(dots, (a @ b.T)[present])
    torch.testing.assert_close(pattern.sum(dots), (a @ b.T * present).sum(1))
    (gradient,) = torch.autograd.grad(pattern.sum(dots), dots, a[:, 0])
    torch.testing.assert_close(gradient, a[:, :1].expand(30, 20)[present])


def test_a_matrix_with_no_entries_has_no_dots():
    pattern = as_matrix(torch.zeros(3, 2)).pattern
    assert entrywise_dot(pattern, torch.ones(3, 4), torch.ones(2, 4)).tolist() == []
