"""Every results table: our mean ± s.d. and seeds, beside the published value and noise floor."""

import csv
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from gcso.display.markup import Group, Styled, Table
from gcso.methods.checks import require_choice
from gcso.reproduction.data.benchmarks import BENCHMARKS
from gcso.reproduction.experiments import profiles as p
from gcso.reproduction.experiments.profiles import GRAPHS
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.experiments.settings import ALL_KNOWN, SETTINGS, WITH_OOD
from gcso.reproduction.report.study import Source, Study, title

# fmt: off
PERCENT = {
    "accuracy": "Accuracy", "ece": "ECE", "ece_floor": "Noise floor",
    "ece_over": "Over-confident part", "ece_under": "Under-confident part",
    "ece_mixed": "Smaller part of the ECE",
    "open_ece": "Open ECE", "open_ece_floor": "Noise floor",
    "ood_auroc": "OOD AUROC", "ood_aupr": "OOD AUPR",
    "ood_share": "Estimated share", "true_ood_share": "True share",
    "share_error": "Error of the share", "share_covered": "Interval covers",
    "share_width": "Interval width",
    "weight_auroc": "OOD-edge AUROC", "aupr": "AUPR", "val_aupr": "Validation AUPR",
    "top_label_ece": "Top-label ECE", "rescaled_ece": "Rescaled ECE",
    "rescaled_ece_floor": "Noise floor", "spread_auroc": "Errors by spread, AUROC",
    "doubt_auroc": "Errors by doubt, AUROC",
}
PLAIN = {
    "nll": "NLL", "brier": "Brier", "open_brier": "Open Brier", "nll_ratio": "NLL ÷ temperature's",
    "weight_mean": "Mean weight", "weight_sd": "S.d. of weights",
    "rare_ratio": "Forecast ÷ true rate",
}
# fmt: on
NAMES = PERCENT | PLAIN
NODE = ("accuracy", "ece", "ece_floor", "nll")
LINK = ("aupr", "ece", "ece_floor", "brier", "val_aupr")
OPEN = ("open_ece", "open_ece_floor", "open_brier", "ood_auroc", "accuracy")
Row = tuple[str, str]  # setting, method


@dataclass(frozen=True)
class Spec:
    caption: str
    rows: Sequence[Row]
    metrics: Sequence[str]
    graphs: Sequence[str] = GRAPHS
    published: Sequence[str] = ()  # tables of published.csv
    mean: bool = False  # over the graphs
    by_graph: bool = True


def _in(setting: str, *methods: str) -> list[Row]:
    return [(setting, method) for method in methods]


def specs() -> dict[str, Spec]:
    added = p.added_methods()
    main = _in("paper", *p.MAIN, *(m for m in added if METHODS[m].task == "node"))
    links = _in("paper", "vanilla", "v1-unanchored", *p.ANCHORED, *p.LINK_CALIBRATORS)
    links += _in("paper", *(m for m in added if METHODS[m].task == "link"))
    rivals = _in("paper", "gcn+ts", *p.OPEN)
    with_ood, all_known, by_year = (
        [(setting, method) for setting in settings for method in p.STRESSED]
        for settings in (WITH_OOD, ALL_KNOWN, ("paper", "all-known"))
    )
    presence = [
        (s, m) for m in (*p.PLAIN, "cagcn", "gats") for s in ("paper", "all-known", "ood-deleted")
    ]
    weighted = _in("paper", "gerdq", "dcgc", "gcso", "gcso-untrained", "shuffled")
    heads = [
        *_in("mlp", "vanilla", "v1-unanchored", *p.ANCHORED, "platt"),
        *_in("concat", "vanilla", "eduq-v1", "platt"),
    ]
    share = ("ood_share", "true_ood_share", "share_covered", "share_width")
    stressed = (*OPEN[:3], "accuracy", *share)
    choices = _in("paper", *p.PLAIN, "gats", "gcso", *p.OPEN[1:])
    ablated = _in("paper", "gcso", "gcso-no-entropy", "gcso-no-indicator", *p.PLAIN)
    released = _in("release-classes", *p.PLAIN, "gcso", "oodgat", "hyperu-gcn")
    spread = ("spread_auroc", "doubt_auroc", "top_label_ece", "rescaled_ece", "rescaled_ece_floor")
    with_mean, mean_only = partial(Spec, mean=True), partial(Spec, mean=True, by_graph=False)
    # fmt: off
    return {
        "table-1": Spec("Table 1. The GCN on original and on oracle weights",
                        _in("paper", *p.PLAIN, "oracle"), NODE, GRAPHS, ["gcso-1"]),
        "with-and-without": Spec("The GCN and its calibrators, with and without OOD nodes",
                                 presence, (*NODE, "ece_over", "ece_under")),
        "table-3": Spec("Table 3. Citations and Chameleon", main, NODE, p.TABLE_3, ["gcso-3"]),
        "table-4": Spec("Table 4. The larger graphs", main, NODE, p.TABLE_4, ["gcso-4"]),
        "weights": Spec("The learned edge weights", weighted,
                        ("weight_mean", "weight_sd", "weight_auroc")),
        "release-classes": Spec("With the ID classes of the authors' code", released, NODE,
                                ("citeseer", "cs"), ["gcso-3", "gcso-4"]),
        "table-5": Spec("Table 5. The reward's two terms", ablated, NODE,
                        ("cora", "pubmed", "cs", "computers"), ["gcso-5"]),
        "table-6": Spec("Table 6. GKDE on original and on GCSO's weights",
                        _in("paper", "gkde", "gcso+gkde", "gcn+ts"),
                        (*NODE, "ood_auroc", "ood_aupr"), ("pubmed", "citeseer", "photo"),
                        ["gcso-6"]),
        "links": Spec("Links, with a dot-product decoder", links, LINK, p.LINK_GRAPHS, ["eduq"]),
        "link-heads": Spec("Links, with learned decoders", heads, LINK, p.LINK_GRAPHS, ["eduq"]),
        "link-spread": Spec("What the spread over anchors adds", links[:5], spread, p.LINK_GRAPHS),
        "rare-links": Spec("Fitted at 1:1, converted to 1:100 and scored at 1:100",
                           _in("paper", *p.LINK_CALIBRATORS), ["rare_ratio"], p.LINK_GRAPHS),
        "summary": mean_only("The main choices", choices, (*NODE[:3], *OPEN[:4])),
        "open-world-all": mean_only("Every method, on all test nodes", [*main, *rivals[1:]], OPEN),
        "open-world": Spec("All test nodes, graph by graph", rivals, OPEN),
        "open-world-id": with_mean("ID test nodes alone", [("paper", "gcn"), *rivals],
                                   (*NODE, "nll_ratio")),
        "open-world-share": with_mean("The share of unknown nodes", rivals[2:], share),
        "open-world-parts": mean_only("Leaving out one part",
                                      _in("paper", "open-world", *p.OPEN_PARTS, "gcn+ts"),
                                      (*OPEN, "nll")),
        "open-world-fair": mean_only("What the model and the extra labels each add",
                                     _in("paper", "gcn+ts", *p.FAIR, "open-world"), (*OPEN, "nll")),
        "open-world-detectors": mean_only("Detectors on three backbones",
                                          _in("paper", *p.ON_BACKBONES),
                                          ("ood_auroc", "ood_aupr", "share_error", "accuracy")),
        "open-world-stress": mean_only("With OOD nodes, by labelling", with_ood, stressed),
        "open-world-all-known": mean_only("With no OOD node, by labelling", all_known, stressed),
        "open-world-years": Spec("Labelled up to 1997, and scored on later papers", by_year,
                                 stressed, [p.BY_YEAR]),
    }
    # fmt: on


@cache
def published() -> dict[tuple[str, str, str, str], tuple[float, float | None]]:
    """(table, graph, method, metric) → the published mean and s.d."""
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        return {
            (r["table"], r["dataset"], r["method"], r["metric"]): (
                float(r["mean"]),
                float(r["std"]) if r["std"] else None,
            )
            for r in csv.DictReader(file)
        }


def number(metric: str, mean: float, sd: float | None = None) -> str:
    scale, digits = (100, 2) if metric in PERCENT else (1, 3)
    spread = (
        "" if sd is None or metric.endswith(("floor", "covered")) else f" ± {scale * sd:.{digits}f}"
    )
    return f"{scale * mean:.{digits}f}{spread}"


def per_seed(source: Source, row: Row, graphs: Sequence[str], metric: str) -> list[float]:
    """A score for each seed, averaged over graphs; only the seeds that every graph has."""
    columns = [source.values(row[0], graph, row[1], metric) for graph in graphs]
    seeds = sorted(set.intersection(*map(set, columns))) if columns else []
    return [float(np.mean([column[seed] for column in columns])) for seed in seeds]


def table(study: Study, name: str) -> Table:
    """One of `specs()`, by name."""
    require_choice(name, specs(), "table")
    spec = specs()[name]
    header = ["Method", *(["Source"] if study.plan else []), "Seeds"]
    for metric in spec.metrics:
        header += [NAMES[metric], *([f"{NAMES[metric]}, published"] * _is_published(spec, metric))]
    groups = _means(study, spec) if spec.mean else []
    if spec.by_graph:
        groups += filter(None, (_graph(study, spec, graph) for graph in study.graphs(spec.graphs)))
    plain = [NAMES[metric] for metric in spec.metrics if metric in PLAIN]
    units = f" In percent, except {', '.join(plain)}." if plain else " In percent."
    units = "" if len(plain) == len(spec.metrics) else units
    return Table(f"{spec.caption}. Mean ± s.d. over seeds.{units}", header, groups)


def _is_published(spec: Spec, metric: str) -> bool:
    return any(key[0] in spec.published and key[3] == metric for key in published())


def _lines(
    study: Study, spec: Spec, graphs: Sequence[str], sources: Sequence[Source]
) -> list[list[str]]:
    lines = []
    for row, source in itertools.product(spec.rows, sources):
        columns = {metric: per_seed(source, row, graphs, metric) for metric in spec.metrics}
        if not (seeds := max(map(len, columns.values()))):
            continue
        line = [_label(spec, row), *([source.label] if study.plan else []), str(seeds)]
        for metric, values in columns.items():
            sd = float(np.std(values, ddof=1)) if len(values) > 1 else None
            line.append(number(metric, float(np.mean(values)), sd) if values else "")
            if _is_published(spec, metric):
                found = (published().get((t, graphs[0], row[1], metric)) for t in spec.published)
                line.append(Styled("".join(number(metric, *f) for f in found if f), "faint"))
        lines.append(line)
    return lines


def _label(spec: Spec, row: Row) -> str:
    several = len({setting for setting, _ in spec.rows}) > 1
    return METHODS[row[1]].title + (f" · {SETTINGS[row[0]].title}" if several else "")


def _means(study: Study, spec: Spec) -> list[Group]:
    """Over a source's graphs; and, if some lack a method, over those that have them all."""
    groups = []
    for source in study.sources:
        graphs = study.graphs(spec.graphs)
        filled = {g: sum(bool(source.records(s, g, m)) for s, m in spec.rows) for g in graphs}
        some = tuple(g for g in graphs if filled[g])
        fullest = tuple(g for g in some if filled[g] == max(filled.values()))
        for chosen in dict.fromkeys([some, fullest]):
            if len(chosen) > spec.by_graph:
                name = f"Mean over {', '.join(map(title, chosen))}"
                groups.append(Group(name, _lines(study, spec, chosen, [source])))
    return groups


def _graph(study: Study, spec: Spec, graph: str) -> Group | None:
    """A graph's rows. Where the freshest run has not filled them all, it says how to."""
    group = Group(title(graph), _lines(study, spec, [graph], study.sources))
    if not group.rows and graph not in spec.graphs:
        return None
    planned = {(b.setting, m) for b in p.blocks() if b.covers(graph) for m in b.methods}
    rows = [row for row in spec.rows if row in planned]
    if all(study.sources[0].records(s, graph, m) for s, m in rows):
        return group
    absent = [m for s, m in rows if not any(x.records(s, graph, m) for x in study.sources)]
    reason = study.plan.not_run.get(graph, "") if study.plan else ""
    if reason or not group.rows:
        group.note = f"Not run. {reason}".strip() + " To run it:"
    elif absent:
        names = ", ".join(dict.fromkeys(METHODS[method].title for method in absent))
        group.note = f"Not run: {names}. To run them:"
    else:
        group.note = "To rerun:"
    group.command = f"gcso reproduce --profile paper --datasets {graph}"
    return group


def graph_sizes(study: Study) -> Table:
    """Table 2."""
    header = ["Graph", "ID classes", "Nodes", "Edges", "Features", "Nodes kept"]
    header += ["Train", "Validation", "Test", "OOD in test"]
    rows = []
    for graph in study.graphs(p.PUBLISHED_GRAPHS):
        source, known = study.freshest(graph, [("paper", "gcn")]), BENCHMARKS[graph].id_classes
        counts = source.records("paper", graph, "gcn")[0]["figures"]["counts"] if source else {}
        cells = [f"{count:,}" for count in counts.values()] or ["not run", *[""] * 7]
        classes = f"0 to {known[-1]}" if isinstance(known, range) else ", ".join(map(str, known))
        rows.append([title(graph), classes, *cells])
    caption = (
        "Table 2. Nodes, edges and features as published, then the protocol's split at seed 0."
    )
    return Table(caption, header, [Group("", rows)])
