from pathlib import Path

import pytest

from gcso.own_graph.reading import Reading, read_graph
from tests.own_graph.reading.files import tables, text


@pytest.fixture
def save(tmp_path):
    """Writes a frame as CSV, or text or bytes as they are, and returns the path."""

    def write(name, content):
        if isinstance(content, Path):
            return content
        content = content if isinstance(content, str | bytes) else text(content)
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(save):
    """Reads two tables, by default those of the ring. Other arguments are options."""

    def read_both(nodes=None, edges=None, need_labels=True, classes=None, recipe=None, **options):
        nodes = save("nodes.csv", tables()[0] if nodes is None else nodes)
        edges = save("edges.csv", tables()[1] if edges is None else edges)
        saved = {"need_labels": need_labels, "classes": classes, "recipe": recipe}
        return read_graph(nodes, edges, Reading(**options), **saved)

    return read_both
