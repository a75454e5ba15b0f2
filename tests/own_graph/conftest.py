import pandas as pd
import pytest

from gcso import cli
from tests.graphs import communities, overconfident_logits
from tests.own_graph.tables import frames


@pytest.fixture
def example():
    data = communities()
    return frames(data, overconfident_logits(data))


@pytest.fixture
def run(tmp_path, capsys):
    """Writes two tables, runs the command, and returns predictions.csv or the error."""

    def command(
        nodes, edges, *options, write=lambda t: t.to_csv(index=False).encode(), suffix="csv"
    ):
        paths = [tmp_path / f"{name}.{suffix}" for name in ("nodes", "edges")]
        for path, table in zip(paths, (nodes, edges), strict=True):
            path.write_bytes(table if isinstance(table, bytes) else write(table))
        if cli.main(
            [
                "calibrate",
                *map(str, paths),
                "--out",
                str(tmp_path / "out"),
                "--device",
                "cpu",
                *options,
            ]
        ):
            return capsys.readouterr().err
        return pd.read_csv(
            tmp_path / "out/predictions.csv", keep_default_na=False, dtype={"id": str, "group": str}
        )

    return command
