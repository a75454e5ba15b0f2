"""Committed results that come from an earlier version of a stage.

Rerunning a method on every graph takes hours, so its records stay on show after a stage's version
is raised, marked as earlier, until a run replaces them all.
"""

from collections.abc import Iterable

from gcso.reproduction.experiments.records import Record
from gcso.reproduction.experiments.registry import BUILT_IN, METHODS


def recorded_versions(record: Record) -> list[int]:
    """The version of each stage behind a record."""
    return [stage["version"] for stage in record["settings"]["stages"]]


def earlier_methods(found: Iterable[Record]) -> list[str]:
    """The methods of which any record has other versions than the registry's."""
    current = {name: [stage.version for _, stage in METHODS[name].stages] for name in BUILT_IN}
    earlier = {r["method"] for r in found if recorded_versions(r) != current.get(r["method"])}
    return [name for name in BUILT_IN if name in earlier]


def declared_earlier() -> list[str]:
    """The methods with a stage that has a `committed_version` in the registry."""
    return [n for n in BUILT_IN if any(stage.committed_version for _, stage in METHODS[n].stages)]


def rerun_command(methods: Iterable[str]) -> str:
    """The command that computes these methods' results with the present code."""
    return f"gcso reproduce --profile paper --methods {' '.join(methods)}"


def notice(methods: list[str]) -> str:
    """For the manual, as Markdown."""
    if not methods:
        return "Every committed result comes from the present version of its method.\n"
    return (
        "The committed results of these methods come from an earlier version, so the present code "
        f"gives other numbers: {', '.join(f'`{name}`' for name in methods)}. The pages mark them "
        f"with †. To rerun them and replace their records:\n\n```sh\n{rerun_command(methods)}\n"
        "make publish RUN=runs/paper\n```\n"
    )
