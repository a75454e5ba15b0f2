"""What was learned about the features, so that tomorrow's files give the same ones."""

from dataclasses import dataclass, field

from gcso.methods.storage import Part


@dataclass(eq=False)
class Recipe(Part):
    """How files become features. The columns of x follow `fills`, the file's keys, and the rest.

    Args:
        columns: The node table's columns that are read as numbers.
        fills: For each dense feature, the number that stands in for a blank.
        offsets: What is subtracted from a dense feature, where float32 would otherwise lose it.
        file_keys: The sparse features that are taken from the feature file.
        file_offsets: What is subtracted from those, as for `offsets`.
        file_width: How many dense features the feature file has, if any of them is taken.
        categories: The values of each categorical column.
        vocabulary: The words of each text column.

    Example:
        >>> Recipe(["age"], {"age": 41.0}).needs_file
        False
    """

    columns: list[str] = field(default_factory=list)
    fills: dict[str, float] = field(default_factory=dict)
    offsets: dict[str, float] = field(default_factory=dict)
    file_keys: list[str] = field(default_factory=list)
    file_offsets: dict[str, float] = field(default_factory=dict)
    file_width: int = 0
    categories: dict[str, list[str]] = field(default_factory=dict)
    vocabulary: dict[str, list[str]] = field(default_factory=dict)

    @property
    def needs_file(self) -> bool:
        """Whether any feature comes from a feature file."""
        return bool(self.file_keys or self.file_width)
