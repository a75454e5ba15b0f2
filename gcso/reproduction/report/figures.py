"""The figures, from records. Each graph is drawn from this run if it has the cells."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from gcso.display import plots
from gcso.display.markup import Note
from gcso.display.plots import Picture
from gcso.methods.metrics import Bins
from gcso.reproduction.experiments.profiles import GRAPHS, Row
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.experiments.settings import SETTINGS
from gcso.reproduction.report import verdicts
from gcso.reproduction.report.claims import Comparison
from gcso.reproduction.report.measures import NAMES, PERCENT
from gcso.reproduction.report.paired import Verdict
from gcso.reproduction.report.study import Source, Study, title
from gcso.reproduction.report.tables import per_seed

Figure = Picture | Note
GREY = "#5c6570"
_NOTHING = Note("Not run: no records hold what this figure needs.")


def _sources(study: Study, graphs: Sequence[str], rows: Sequence[Row]) -> dict[str, Source]:
    """For each graph that has any of the rows, the records to draw it from."""
    freshest = {graph: source for graph in graphs if (source := study.freshest(graph, rows))}
    shared = {graph: source.on_shared_seeds(rows, [graph]) for graph, source in freshest.items()}
    return {graph: source for graph, source in shared.items() if source.all}


def _rows(methods: Sequence[str], settings: Sequence[str] = ("paper",)) -> list[Row]:
    return [(setting, method) for setting in settings for method in methods]


def _name(row: Row, rows: Sequence[Row]) -> str:
    by_setting = len({method for _, method in rows}) == 1 < len(rows)
    return SETTINGS[row[0]].title if by_setting else METHODS[row[1]].title


def _graph(study: Study, graph: str, source: Source) -> str:
    return title(graph) + (f" ({source.label})" if study.plan else "")


def forest(study: Study, comparisons: Sequence[Comparison]) -> Figure:
    """For each comparison: our effect and its 95% interval beside the published one, by graph.

    It is drawn from the run that has a verdict on the most graphs.
    """

    def decided(source: Source) -> int:
        found = verdicts.on_comparison(source, comparisons[0]).by_graph.values()
        return sum(finding.verdict != Verdict.TOO_FEW for finding in found)

    source = max(study.sources, key=decided)
    if not decided(source):
        return _NOTHING
    panels = [(c, verdicts.on_comparison(source, c)) for c in comparisons]
    names = "; ".join(f"{NAMES[c.metric]}, {c.difference}" for c in comparisons)
    picture = Picture(f"Forest plot of our effect and the published one on each graph: {names}.")
    height = 1.3 + 0.22 * len(panels[0][1].by_graph)
    with picture.panels(len(panels), 1, (4.9, height)) as axes:
        axes[0].figure.subplots_adjust(left=0.18)  # room for the graphs' names
        for ax, (c, findings) in zip(axes, panels, strict=True):
            _draw_effects(ax, findings)
            run = f" ({source.label})" if study.plan else ""
            side = "right" if c.above else "left"
            ax.set_title(f"{c.difference}{source.mark(c.methods)}{run}")
            ax.set_xlabel(f"Change in {NAMES[c.metric]}, points (the claim: {side} of the line)")
            ax.axvline(100 * c.bound, color=GREY, lw=1, zorder=0)
    return picture


def _draw_effects(ax: Axes, findings: verdicts.Findings) -> None:
    rows = [(title(g), findings.by_graph[g].effect) for g in verdicts.in_order(findings.by_graph)]
    rows += [("Pooled", findings.pooled.effect)] if findings.pooled else []
    place = np.arange(len(rows))
    means, margins, published = (
        100 * np.array([getattr(effect, name) for _, effect in rows], float)
        for name in ("mean", "margin", "published")
    )
    ax.errorbar(means, place, xerr=margins, fmt="o", ms=4, label="Ours, with its 95% interval")
    if not np.isnan(published).all():
        ax.plot(published, place, "D", ms=5, mfc="none", c=plots.COLOURS[1], label="Published")
    if findings.pooled:
        ax.axhspan(place[-1] - 0.5, place[-1] + 0.5, color="#eef1f4", zorder=-1)
    ax.set_yticks(place, [name for name, _ in rows])
    ax.set_ylim(len(rows) - 0.5, -0.5)


def bars(
    study: Study, metric: str, methods: Sequence[str], settings: Sequence[str] = ("paper",)
) -> Figure:
    """A score by graph, with its s.d. over seeds and its noise floor; or "seconds"."""
    rows = _rows(methods, settings)
    if not (sources := _sources(study, study.graphs(GRAPHS), rows)):
        return _NOTHING
    scale, label = (100, f"{NAMES[metric]}, %") if metric in PERCENT else (1, "Seconds per seed")
    names = [_name(row, rows) + _mark(sources, row[1]) for row in rows]
    picture = Picture(f"Bar chart of {label} on each graph, for: {'; '.join(names)}.")

    def means_and_spreads(row: Row, score: str) -> tuple[list[float], list[float]]:
        found = [per_seed(source, row, [graph], score) for graph, source in sources.items()]
        means = [scale * float(np.mean(values or np.nan)) for values in found]
        return means, [scale * float(np.std(v, ddof=1)) if len(v) > 1 else 0 for v in found]

    with picture.panels(1, 1, (10, 3.3)) as (ax,):
        width = 0.8 / len(rows)
        for index, (row, name) in enumerate(zip(rows, names, strict=True)):
            x = np.arange(len(sources)) - 0.4 + (index + 0.5) * width
            means, spreads = means_and_spreads(row, metric)
            ax.bar(x, means, 0.92 * width, yerr=spreads, label=name, ecolor=GREY)
            if metric.endswith("ece"):
                floors, _ = means_and_spreads(row, f"{metric}_floor")
                legend = None if index else "Noise floor"
                ax.plot(x, floors, "D", ms=4, mfc="white", mec="black", label=legend)
        ticks = [_graph(study, *item).replace(" (", "\n(") for item in sources.items()]
        if metric == "seconds":
            ax.set_yscale("log")
            ax.yaxis.set_major_formatter("{x:g}")
            ax.yaxis.set_minor_formatter("")
            ticks = [
                f"{t}, {_device(*item)}" for t, item in zip(ticks, sources.items(), strict=True)
            ]
        ax.set_xticks(range(len(sources)), ticks)
        ax.set(ylabel=label, xlabel="Graph", xlim=(-0.5, len(sources) - 0.5))
    return picture


def _mark(sources: dict[str, Source], method: str) -> str:
    """A dagger, if any graph shows the method's results from an earlier version."""
    return max(source.mark([method]) for source in sources.values())


def _device(graph: str, source: Source) -> str:
    record = next(record for record in source.all if record["dataset"] == graph)
    return "CPU" if record["device"] == "cpu" else "GPU"


def reliability(
    study: Study,
    graphs: Sequence[str],
    methods: Sequence[str],
    settings: Sequence[str] = ("paper",),
    kind: str = "reliability",
    columns: int = 4,
) -> Figure:
    """Diagrams pooled over seeds, with mean counts. `kind` may be "open_reliability"."""
    rows, panels = _rows(methods, settings), {}
    for graph, source in _sources(study, graphs, rows).items():
        for row in rows:
            if found := [r["figures"][kind] for r in source.records(row[0], graph, row[1])]:
                count, forecast, observed = (np.array([f[k] for f in found]) for k in Bins._fields)
                pooled = ((count * v).sum(0) / count.sum(0).clip(1) for v in (forecast, observed))
                method = _name(row, rows) + source.mark([row[1]])
                name = f"{method}\n{_graph(study, graph, source)}"
                panels[name] = Bins(count.mean(0), *pooled)
    binary = METHODS[methods[0]].task == "link"
    return plots.reliability_diagrams(panels, columns, binary) if panels else _NOTHING


def class_probabilities(study: Study, graph: str = "cora") -> Figure:
    """Figure 3: the first four ID test nodes, at the first seed."""
    rows = _rows(["gcn", "oracle"])
    source = study.freshest(graph, rows)
    if not source or not all(found := [source.records(s, graph, m) for s, m in rows]):
        return _NOTHING
    picture = Picture(
        f"Class probabilities of four {title(graph)} nodes, before and after oracle weights."
    )
    with picture.panels(4, 4) as axes:
        for node, ax in enumerate(axes):
            for offset, records, label in zip(
                (-0.2, 0.2), found, ("Original", "Oracle weights"), strict=True
            ):
                probs = records[0]["figures"]["examples"][node]
                ax.bar(np.arange(len(probs)) + offset, probs, 0.4, label=label)
            ax.set(xlabel="Class", ylabel="Probability", ylim=(0, 1), xticks=range(len(probs)))
            ax.set_title(f"{_graph(study, graph, source)}, node {node + 1}")
    return picture


def weight_histograms(study: Study, methods: Sequence[str] = ("dcgc", "gcso")) -> Figure:
    """Figure 7, at the first seed: a policy's weights differ too much between seeds to pool."""
    panels = {
        f"{METHODS[method].title}{source.mark([method])}\n{_graph(study, graph, source)}": (
            found[0]["figures"]["weights"]
        )
        for graph, source in _sources(study, study.graphs(GRAPHS), _rows(methods)).items()
        for method in methods
        if (found := source.records("paper", graph, method))
    }
    if not panels:
        return _NOTHING
    picture = Picture("Histograms of the learned weights of ID edges and of OOD edges, per graph.")
    with picture.panels(len(panels), 4) as axes:
        for ax, (name, counts) in zip(axes, panels.items(), strict=True):
            plots.draw_weights(ax, counts, name)
    return picture


def error_by_coverage(study: Study, methods: Sequence[str]) -> Figure:
    """The error rate among the most confident predictions, as more and more are accepted."""
    if not (sources := _sources(study, study.graphs(GRAPHS), _rows(methods))):
        return _NOTHING
    picture = Picture("Error rate against the share of test nodes answered, most confident first.")
    with picture.panels(max(len(sources), 2), 4) as axes:
        for ax, (graph, source) in zip(axes, sources.items(), strict=False):
            for method, colour, marker in zip(methods, plots.COLOURS, plots.MARKERS, strict=False):
                if found := source.records("paper", graph, method):
                    errors = 100 * np.mean([r["figures"]["error_by_coverage"] for r in found], 0)
                    ax.plot(
                        range(10, 101, 10),
                        errors,
                        c=colour,
                        marker=marker,
                        ms=3,
                        label=METHODS[method].title + _mark(sources, method),
                    )
            ax.set(
                xlabel="Nodes answered, %", ylabel="Errors, %", title=_graph(study, graph, source)
            )
    return picture


def estimated_shares(study: Study, settings: Sequence[str]) -> Figure:
    """The open-world calibrator's estimate of the share of unknown nodes, against the truth."""
    methods = "open-world", "open-world-random"
    if not (sources := _sources(study, study.graphs(GRAPHS), _rows(methods, settings))):
        return _NOTHING
    picture = Picture("Estimated against true share of unknown nodes, one point per run.")
    with picture.panels(2, 2, (5, 4.2)) as axes:
        for ax, method in zip(axes, methods, strict=True):
            ax.plot([0, 80], [0, 80], ":", color=GREY)
            for index, (graph, source) in enumerate(sources.items()):
                scores = [
                    r["scores"]["test"] for s in settings for r in source.records(s, graph, method)
                ]
                x, y = ([100 * s[name] for s in scores] for name in ("true_ood_share", "ood_share"))
                ax.scatter(x, y, 16, marker=plots.MARKERS[index % 8], alpha=0.7, label=title(graph))
            ax.set(xlabel="True share, %", ylabel="Estimated share, %")
            ax.set_title(METHODS[method].title + _mark(sources, method))
    return picture
