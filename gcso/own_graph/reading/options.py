"""What a user can say about their files."""

import codecs
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gcso.methods.checks import require_choice
from gcso.own_graph.reading.columns import key

NODE_ROLES, EDGE_ROLES = ("id", "label", "split"), ("source", "target", "weight")


@dataclass(frozen=True)
class Reading:
    """How to read a graph's files. The fields are the command's options.

    Args:
        columns: Other names for the columns id, label, split, source, target and weight.
        directed: Whether an edge runs from its source to its target only.
        unknown_label: The label of nodes that are known to be of no class.
        blank_label: Text that stands for no label. "" says that only a blank does.
        ignore: Columns to leave out.
        text: Columns whose words become features.
        categorical: Columns whose values each become a feature.
        features: A file of further features: JSON, a table, `.npy` or SciPy's `.npz`.
        encoding: The encoding of the text tables, as Python names it.
        keep: Features to keep although they look like a leak or an identifier.

    Example:
        >>> Reading(columns={"id": "Paper"}, text=["title"]).column("id")
        'paper'
    """

    columns: Mapping[str, str] | None = None
    directed: bool = False
    unknown_label: str | None = None
    blank_label: str | None = None
    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    categorical: Sequence[str] = ()
    features: str | Path | None = None
    encoding: str = "utf-8"
    keep: Sequence[str] = ()

    def __post_init__(self) -> None:
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except LookupError:
            raise ValueError(
                f"Unknown --encoding {self.encoding!r}. Usual ones are utf-8, cp1252 and utf-16."
            ) from None
        for role in self.columns or {}:
            require_choice(role, NODE_ROLES + EDGE_ROLES, "column role")
        for roles in (NODE_ROLES, EDGE_ROLES):
            for one, other in itertools.combinations(roles, 2):
                if self.column(one) == self.column(other):
                    raise ValueError(
                        f"The column {self.column(one)!r} cannot be both the {one} and the "
                        f"{other}. Check --{one}-column and --{other}-column."
                    )
        exclusive = itertools.combinations(("ignore", "text", "categorical"), 2)
        for one, other in [*exclusive, ("ignore", "keep")]:
            for name in set(self.named(one)) & set(self.named(other)):
                raise ValueError(f"The column {name!r} is in both --{one} and --{other}.")

    def column(self, role: str) -> str:
        """The key of the column that has this role."""
        return key((self.columns or {}).get(role, role))

    def renames(self, role: str) -> bool:
        """Whether the user named the column that has this role."""
        return role in (self.columns or {})

    def named(self, option: str) -> list[str]:
        """The keys of the columns in one of the lists. A lone name counts as a list of one."""
        names = getattr(self, option) or ()
        return list(dict.fromkeys(map(key, [names] if isinstance(names, str) else names)))
