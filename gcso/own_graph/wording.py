"""Counts and lists, as a sentence has them."""

from collections.abc import Sequence, Sized

MOST_LISTED = 12


def counted(things: int | Sized, noun: str) -> str:
    """Such as "1 node" or "1,200 nodes"."""
    count = len(things) if isinstance(things, Sized) else things
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str]) -> str:
    """The first few names, with commas between them."""
    rest = len(names) - MOST_LISTED
    return ", ".join(names[:MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
