"""Reading a user's files. `read_graph` is the way in, and `docs/files.md` is the manual."""

from gcso.own_graph.reading.nodes import class_name
from gcso.own_graph.reading.options import Reading
from gcso.own_graph.reading.recipe import Recipe
from gcso.own_graph.reading.table import Table, read_table
from gcso.own_graph.reading.user_graph import UserGraph, read_graph

__all__ = ["Reading", "Recipe", "Table", "UserGraph", "class_name", "read_graph", "read_table"]
