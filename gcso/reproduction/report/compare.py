"""`gcso.compare`: is one method better than another, graph by graph?"""

from pathlib import Path
from typing import Any

import pandas as pd

from gcso.methods.checks import require_choice
from gcso.reproduction.report.measures import HIGHER_IS_BETTER, LOWER_IS_BETTER
from gcso.reproduction.report.paired import FEWEST_SEEDS, Effect, judge
from gcso.reproduction.report.published import COMPARABLE_SETTINGS, published_effect

POOLED = "pooled"
_CELL = ["setting", "dataset", "seed"]


class VerdictTable(pd.DataFrame):
    """A DataFrame whose `to_latex()` gives a table that is ready for a paper."""

    @property
    def _constructor(self) -> type["VerdictTable"]:
        return VerdictTable

    def to_latex(self, buf: Any = None, **options: Any) -> Any:
        """As pandas' own, but with names escaped, four decimals and no index by default."""
        defaults = {"escape": True, "index": False, "na_rep": "", "float_format": "%.4f"}
        whole = {"seeds_needed": "{:.0f}".format} if "seeds_needed" in self else {}
        return super().to_latex(buf, **{**defaults, "formatters": whole, **options})


def compare(
    results: pd.DataFrame | str | Path, method: str, baseline: str, metric: str = "ece"
) -> VerdictTable:
    """Judge the claim that `method` is better than `baseline`, on the seeds that both have.

    The claim **holds** if the 95% paired t interval of the difference is wholly on its side, and
    **does not hold** if wholly on the other. Otherwise the difference is **negligible** if the
    interval is within ±0.003, **smaller than published** if it leaves out the difference that a
    paper reports, and else **undecided**. Fewer than 10 seeds give **no verdict**. Fix the number
    of seeds before you run: adding seeds until a verdict appears makes it too easy to get.

    Args:
        results: The table from `run_grid`, its `results.csv`, or the folder that holds it.
        method: The method that is claimed to be better.
        baseline: The method to compare it with.
        metric: Such as "ece", "nll" or "accuracy". Which way is better follows from the name.

    Returns:
        A DataFrame with a row per setting and graph, and a "pooled" row for the mean over two or
        more graphs that have a verdict. `difference` is method minus baseline, as a fraction, and
        `low` and `high` are its interval. `seeds_needed` is about how many would settle an
        undecided row. `.to_latex()` exports it.

    Example:
        >>> results = gcso.run_grid(["gcn", "gcn+ts"], ["digits"], 2, "runs/mine", jobs=1)
        >>> gcso.compare(results, "gcn+ts", "gcn", metric="ece").verdict.tolist()
        ['no verdict']
    """
    require_choice(metric, LOWER_IS_BETTER + HIGHER_IS_BETTER, "metric")
    table = results if isinstance(results, pd.DataFrame) else _read(Path(results).expanduser())
    differences = (_scores(table, method, metric) - _scores(table, baseline, metric)).dropna()
    if differences.empty:
        raise ValueError(f"{method} and {baseline} have {metric} on no common graph and seed.")
    rows = []
    for setting, found in differences.groupby(level="setting"):
        effects = {}
        for graph, paired in found.groupby(level="dataset"):
            comparable = setting in COMPARABLE_SETTINGS
            published = published_effect(graph, method, baseline, metric) if comparable else None
            effects[graph] = Effect.of(paired.tolist(), published)
        listed = list(effects.items())
        if len(enough := [e for e in effects.values() if e.seeds >= FEWEST_SEEDS]) > 1:
            listed.append((POOLED, Effect.pooled(enough)))
        rows += [_row(setting, graph, effect, metric) for graph, effect in listed]
    return VerdictTable(rows).astype({"published": float, "seeds_needed": float})


def _read(path: Path) -> pd.DataFrame:
    names = dict.fromkeys(["setting", "dataset", "method"], str)  # even one called "1" or "nan"
    return pd.read_csv(path / "results.csv" if path.is_dir() else path, converters=names)


def _scores(table: pd.DataFrame, method: str, metric: str) -> pd.Series:
    """One method's values of a metric, by setting, graph and seed."""
    if absent := [name for name in (*_CELL, "method", "metric", "value") if name not in table]:
        raise ValueError(f"The results have no column {absent[0]!r}. Pass run_grid's table.")
    require_choice(method, table["method"].unique(), "method")
    chosen = table[(table["method"] == method) & (table["metric"] == metric)]
    values = chosen.drop_duplicates([*_CELL, "value"]).set_index(_CELL)["value"]
    if values.index.has_duplicates:
        raise ValueError(f"The results hold different values of {method}'s {metric} for one seed.")
    return values


def _row(setting: str, graph: str, effect: Effect, metric: str) -> dict[str, Any]:
    finding = judge(effect, above=metric in HIGHER_IS_BETTER)
    low, high = effect.interval
    return {
        "setting": setting,
        "dataset": graph,
        "seeds": effect.seeds,
        "difference": effect.mean,
        "low": low,
        "high": high,
        "published": effect.published,
        "verdict": finding.verdict.value,
        "seeds_needed": finding.seeds_needed,
    }
