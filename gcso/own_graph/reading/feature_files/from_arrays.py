"""Features in NumPy's .npy or SciPy's .npz, with a row for each row of the node table."""

import zipfile
from typing import Any

import numpy as np
import scipy.sparse as sp

from gcso.own_graph.reading import limits
from gcso.own_graph.reading.feature_files.file import FeatureFile, add_dense, add_matrix
from gcso.own_graph.reading.ids import Ids
from gcso.own_graph.reading.messages import FileProblem

ENTRY_BYTES = 24  # the most that SciPy stores for an entry: a value and two coordinates


def read_npy(file: FeatureFile, ids: Ids) -> None:
    try:
        matrix = np.asarray(np.lib.format.open_memmap(file.path, "r"))  # reads only the header
    except ValueError as error:
        raise FileProblem(f"it is no array of numbers from numpy.save ({error}).") from None
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    _require_a_row_per_node(matrix, ids)
    limits.require_table(len(matrix), matrix.shape[1], limits.NODES)
    add_dense(file, matrix)


def read_npz(file: FeatureFile, ids: Ids) -> None:
    with zipfile.ZipFile(file.path) as archive:
        sizes = {part.filename: part.file_size for part in archive.infolist()}
        if "data.npy" not in sizes:
            raise FileProblem("it is not from scipy.sparse.save_npz. Save a dense array as .npy.")
        with archive.open("data.npy") as data:
            np.lib.format.read_magic(data)
            entries = int(np.prod(np.lib.format.read_array_header_1_0(data)[0]))
    entries = max(entries, sum(sizes.values()) // (2 * ENTRY_BYTES))
    limits.require(entries, limits.SPARSE_ENTRIES, "entries in sparse features")
    try:
        matrix = sp.load_npz(file.path)
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format(full_check=True)
    except (ValueError, KeyError, NotImplementedError) as error:
        raise FileProblem(f"it is no matrix from scipy.sparse.save_npz ({error}).") from None
    _require_a_row_per_node(matrix, ids)
    limits.require(matrix.shape[1], limits.SPARSE_FEATURES, "features")
    matrix = sp.csr_array(matrix)
    matrix.sum_duplicates()
    add_matrix(file, [str(number) for number in range(matrix.shape[1])], matrix)


def _require_a_row_per_node(matrix: Any, ids: Ids) -> None:
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or matrix.shape[0] != len(ids):
        raise FileProblem(
            f"it holds {matrix.dtype} of shape {matrix.shape}, but it takes one row of numbers "
            f"for each of the {len(ids):,} nodes of {ids.path.name}, in that table's order."
        )
    if ids.are_shuffled_row_numbers():
        raise FileProblem(
            f"its rows could follow the rows of {ids.path.name}, or the ids, which count the "
            "nodes in another order. Put both files in the order of the ids, or give the "
            "features in a file that has ids."
        )
