"""The figures, from records. Each graph is drawn from this run if it has the cells."""

from collections.abc import Sequence

import numpy as np

from gcso.display import plots
from gcso.display.markup import Note
from gcso.display.plots import Picture
from gcso.methods.metrics import Bins
from gcso.reproduction.experiments.profiles import GRAPHS
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.experiments.settings import SETTINGS
from gcso.reproduction.report.study import Source, Study, title
from gcso.reproduction.report.tables import NAMES, PERCENT, Row, per_seed

Figure = Picture | Note
_NOTHING = Note("Not run: no records hold what this figure needs.")


def _sources(study: Study, graphs: Sequence[str], rows: Sequence[Row]) -> dict[str, Source]:
    return {graph: source for graph in graphs if (source := study.freshest(graph, rows))}


def _rows(methods: Sequence[str], settings: Sequence[str] = ("paper",)) -> list[Row]:
    return [(setting, method) for setting in settings for method in methods]


def _name(row: Row, rows: Sequence[Row]) -> str:
    by_setting = len({method for _, method in rows}) == 1 < len(rows)
    return SETTINGS[row[0]].title if by_setting else METHODS[row[1]].title


def _graph(study: Study, graph: str, source: Source) -> str:
    return title(graph) + (f" ({source.label})" if study.plan else "")


def bars(
    study: Study, metric: str, methods: Sequence[str], settings: Sequence[str] = ("paper",)
) -> Figure:
    """A score by graph, with its s.d. over seeds and its noise floor; or "seconds"."""
    rows = _rows(methods, settings)
    if not (sources := _sources(study, study.graphs(GRAPHS), rows)):
        return _NOTHING
    scale, label = (100, f"{NAMES[metric]}, %") if metric in PERCENT else (1, "Seconds per seed")
    names = [_name(row, rows) for row in rows]
    picture = Picture(f"Bar chart of {label} on each graph, for: {'; '.join(names)}.")

    def column(row: Row, name: str) -> list[list[float]]:
        found = (per_seed(source, row, [graph], name) for graph, source in sources.items())
        return [[scale * value for value in values] or [np.nan] for values in found]

    with picture.panels(1, 1, (10, 3.3)) as (ax,):
        width = 0.8 / len(rows)
        for index, row in enumerate(rows):
            x, values = np.arange(len(sources)) - 0.4 + (index + 0.5) * width, column(row, metric)
            spread = [np.std(v, ddof=1) if len(v) > 1 else 0 for v in values]
            ax.bar(
                x,
                list(map(np.mean, values)),
                0.92 * width,
                yerr=spread,
                label=names[index],
                ecolor="#5c6570",
            )
            if metric.endswith("ece"):
                floor = list(map(np.mean, column(row, f"{metric}_floor")))
                ax.plot(
                    x,
                    floor,
                    "D",
                    ms=4,
                    mfc="white",
                    mec="black",
                    label=None if index else "Noise floor",
                )
        ticks = [_graph(study, *item).replace(" (", "\n(") for item in sources.items()]
        if metric == "seconds":
            ax.set_yscale("log")
            ax.yaxis.set_major_formatter("{x:g}")
            ax.yaxis.set_minor_formatter("")
            devices = [
                next(r for r in s.all if r["dataset"] == g)["device"] for g, s in sources.items()
            ]
            ticks = [
                f"{tick}, {'CPU' if d == 'cpu' else 'GPU'}"
                for tick, d in zip(ticks, devices, strict=True)
            ]
        ax.set_xticks(range(len(sources)), ticks)
        ax.set(ylabel=label, xlabel="Graph", xlim=(-0.5, len(sources) - 0.5))
    return picture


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
                name = f"{_name(row, rows)}\n{_graph(study, graph, source)}"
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
        f"{METHODS[method].title}\n{_graph(study, graph, source)}": found[0]["figures"]["weights"]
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
                        label=METHODS[method].title,
                    )
            ax.set(
                xlabel="Nodes answered, %", ylabel="Errors, %", title=_graph(study, graph, source)
            )
    return picture


def estimated_shares(study: Study, settings: Sequence[str]) -> Figure:
    methods = "open-world", "open-world-random"
    if not (sources := _sources(study, study.graphs(GRAPHS), _rows(methods, settings))):
        return _NOTHING
    picture = Picture("Estimated against true share of unknown nodes, one point per run.")
    with picture.panels(2, 2, (5, 4.2)) as axes:
        for ax, method in zip(axes, methods, strict=True):
            ax.plot([0, 80], [0, 80], ":", color="#5c6570")
            for index, (graph, source) in enumerate(sources.items()):
                scores = [
                    r["scores"]["test"] for s in settings for r in source.records(s, graph, method)
                ]
                x, y = ([100 * s[name] for s in scores] for name in ("true_ood_share", "ood_share"))
                ax.scatter(x, y, 16, marker=plots.MARKERS[index % 8], alpha=0.7, label=title(graph))
            ax.set(xlabel="True share, %", ylabel="Estimated share, %", title=METHODS[method].title)
    return picture
