"""What was learned about the features, so that tomorrow's file gives the same ones."""

from dataclasses import dataclass

from gcso.methods.storage import Part


@dataclass(eq=False)
class Recipe(Part):
    """The columns that became features."""

    columns: list[str]
