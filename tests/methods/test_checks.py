"""Turning users' values into tensors."""

import numpy as np
import pytest
import scipy.sparse
import torch

from gcso.methods.checks import as_tensor


@pytest.mark.parametrize("form", [list, np.array, scipy.sparse.csr_array])
def test_values_land_on_the_cpu_whatever_the_default_device(form):
    with torch.device("meta"):
        tensor = as_tensor(form([[0.0, 2.0]]))
    assert tensor.to_dense().tolist() == [[0, 2]]
