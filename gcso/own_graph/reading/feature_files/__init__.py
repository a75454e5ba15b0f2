"""The file of --features: a JSON map, a long or wide table, NumPy's .npy or SciPy's .npz."""

from pathlib import Path

from gcso.own_graph.reading.feature_files.file import FeatureFile
from gcso.own_graph.reading.feature_files.from_arrays import read_npy, read_npz
from gcso.own_graph.reading.feature_files.from_json import read_json
from gcso.own_graph.reading.feature_files.from_table import read_long_or_wide
from gcso.own_graph.reading.ids import Ids
from gcso.own_graph.reading.messages import reading_file
from gcso.own_graph.reading.options import Reading


def read_feature_file(name: str | Path, ids: Ids, reading: Reading) -> FeatureFile:
    with reading_file(name) as path:
        file = FeatureFile(path)
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix == ".json":
            read_json(file, ids)
        elif suffix == ".npy":
            read_npy(file, ids)
        elif suffix == ".npz":
            read_npz(file, ids)
        else:
            read_long_or_wide(file, ids, reading)
    return file
