"""Scalings and principal components, against scikit-learn's."""

import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

from gcso.methods import embedding
from gcso.methods.matrices import Sparse, as_matrix


def normal(*shape, seed=0):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def test_dense_features_are_standardised_and_a_constant_becomes_0():
    x = torch.cat([5 + 3 * normal(50, 4), torch.full((50, 1), 0.1)], 1)
    found = embedding.standardise(as_matrix(x.float())).dense()
    np.testing.assert_allclose(found, StandardScaler().fit_transform(x), atol=1e-5)


@pytest.mark.parametrize("threshold", [1.0, 0.2])  # stored sparsely, and densely
def test_words_get_tf_idf_weights(threshold):
    words = (normal(80, 30) > threshold).float()
    expected = TfidfTransformer().fit_transform(words.numpy()).toarray()
    np.testing.assert_allclose(embedding.unit_rows(as_matrix(words)).dense(), expected, atol=1e-6)


@pytest.mark.parametrize("columns", [10, 60])  # solved exactly, and by iteration
def test_principal_components_equal_scikit_learns(columns):
    x = 4 + normal(200, columns) * 0.8 ** torch.arange(columns)
    found = embedding.principal_components(as_matrix(x), 3)
    np.testing.assert_allclose(found.abs(), abs(PCA(3).fit_transform(x)), atol=1e-3)


@pytest.mark.parametrize("scaling", [embedding.standard_scaling, embedding.weighted_scaling])
@pytest.mark.parametrize("offset", [1e9, -1e12])
@pytest.mark.parametrize("x", [normal(60, 5), (9 * normal(60, 5)).long()])
def test_a_huge_offset_changes_nothing(x, offset, scaling):
    moved = as_matrix(x + torch.tensor([offset, offset, 0, 0, offset]).to(x.dtype))
    expected = scaling(as_matrix(x)).transform(as_matrix(x)).dense()
    torch.testing.assert_close(scaling(moved).transform(moved).dense(), expected, atol=1e-3, rtol=0)
    later = scaling(moved).transform(moved.take(torch.tensor([7])))
    torch.testing.assert_close(later.dense(), expected[7:8], atol=1e-3, rtol=0)


def test_a_timestamp_among_sparse_features_survives():
    words, seconds = (normal(61, 30) > 1.5).double(), torch.arange(61.0).double()[:, None]
    x = as_matrix(torch.cat([words, 1.7e9 + seconds], 1).to_sparse())
    scaled = embedding.standardise(x)
    assert isinstance(scaled, Sparse)
    torch.testing.assert_close(scaled.dense(), torch.cat([words, seconds / 60], 1).float())


def test_rows_are_normalised_by_their_absolute_values():
    for zeros in (0, 10):
        x = as_matrix(torch.tensor([[3.0, -1, *[0] * zeros], [0] * (2 + zeros)]))
        assert embedding.row_normalised(x).dense()[:, :2].tolist() == [[0.75, -0.25], [0, 0]]
