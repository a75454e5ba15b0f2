"""Every results table: our mean ± s.d. and seeds, beside the published value and noise floor."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from gcso.checks import require_choice
from gcso.data.benchmarks import BENCHMARKS
from gcso.experiments import profiles as p
from gcso.experiments.profiles import GRAPHS
from gcso.experiments.registry import METHODS
from gcso.experiments.settings import SETTINGS, STRESS
from gcso.report.markup import Group, Styled, Table
from gcso.report.study import Source, Study, title

# fmt: off
PERCENT = {
    "accuracy": "Accuracy", "ece": "ECE", "ece_floor": "Noise floor",
    "ece_over": "Over-confident part", "ece_under": "Under-confident part",
    "ece_mixed": "Smaller part of the ECE",
    "open_ece": "Open ECE", "open_ece_floor": "Noise floor",
    "ood_auroc": "OOD AUROC", "ood_aupr": "OOD AUPR",
    "ood_share": "Estimated share", "true_ood_share": "True share",
    "share_covered": "Interval covers", "share_width": "Interval width",
    "weight_auroc": "OOD-edge AUROC", "aupr": "AUPR", "val_aupr": "Validation AUPR",
    "top_label_ece": "Top-label ECE", "rescaled_ece": "Rescaled ECE",
    "rescaled_ece_floor": "Noise floor", "spread_auroc": "Errors by spread, AUROC",
    "doubt_auroc": "Errors by doubt, AUROC",
}
PLAIN = {
    "nll": "NLL", "brier": "Brier", "open_brier": "Open Brier", "nll_ratio": "NLL ÷ temperature's",
    "weight_mean": "Mean weight", "weight_sd": "Weights' s.d.", "rare_ratio": "Forecast ÷ true rate",
}
# fmt: on
NAMES = PERCENT | PLAIN
NODE = ("accuracy", "ece", "ece_floor", "nll")
LINK = ("aupr", "ece", "ece_floor", "brier")
OPEN = ("open_ece", "open_ece_floor", "open_brier", "ood_auroc", "accuracy")
Row = tuple[str, str]  # setting, method


@dataclass(frozen=True)
class Spec:
    caption: str
    rows: Sequence[Row]
    graphs: Sequence[str]
    metrics: Sequence[str] = NODE
    published: Sequence[str] = ()  # tables of published.csv
    mean_only: bool = False  # over the graphs


def _in(setting: str, *methods: str) -> list[Row]:
    return [(setting, method) for method in methods]


def specs() -> dict[str, Spec]:
    added = p.added_methods()
    main = _in("paper", *p.MAIN, *(m for m in added if METHODS[m].task == "node"))
    links = _in("paper", "vanilla", "vanilla-linear", *p.ANCHORED, *p.LINK_CALIBRATORS)
    links += _in("paper", *(m for m in added if METHODS[m].task == "link"))
    rivals = _in("paper", "gcn+ts", *p.OPEN)
    stress = [(s, m) for s in STRESS for m in ("gcn+ts", "gnnsafe", "open-world")]
    presence = [
        (s, m) for m in (*p.PLAIN, "cagcn", "gats") for s in ("paper", "all-known", "ood-deleted")
    ]
    weighted = _in("paper", "gerdq", "dcgc", "gcso", "gcso-untrained", "shuffled")
    heads = [
        *_in("mlp", "vanilla", *p.ANCHORED, "platt"),
        *_in("concat", "vanilla", "eduq-v1", "platt"),
    ]
    stressed = (*OPEN[:3], "accuracy", "ood_share", "true_ood_share")
    # fmt: off
    return {
        "table-1": Spec("Table 1. The GCN on original and on oracle weights",
                        _in("paper", *p.PLAIN, "oracle"), GRAPHS, published=["gcso-1"]),
        "with-and-without": Spec("The GCN and its calibrators, with and without OOD nodes",
                                 presence, GRAPHS, (*NODE, "ece_over", "ece_under")),
        "table-3": Spec("Table 3. Citation graphs and Chameleon", main, p.TABLE_3, published=["gcso-3"]),
        "table-4": Spec("Table 4. The larger graphs", main, p.TABLE_4, published=["gcso-4"]),
        "weights": Spec("The learned edge weights", weighted, GRAPHS,
                        ("weight_mean", "weight_sd", "weight_auroc")),
        "release-classes": Spec("With the ID classes of the authors' code",
                                _in("release-classes", *p.PLAIN, "gcso", "oodgat", "hyperu-gcn"),
                                ("citeseer", "cs"), published=["gcso-3", "gcso-4"]),
        "table-5": Spec("Table 5. The reward's two terms",
                        _in("paper", "gcso", "gcso-no-entropy", "gcso-no-indicator", *p.PLAIN),
                        ("cora", "pubmed", "cs", "computers"), published=["gcso-5"]),
        "table-6": Spec("Table 6. GKDE on original and on GCSO's weights",
                        _in("paper", "gkde", "gcso+gkde", "gcn+ts"), ("pubmed", "citeseer", "photo"),
                        (*NODE, "ood_auroc", "ood_aupr"), ["gcso-6"]),
        "links": Spec("Link prediction with a dot-product decoder", links, p.LINK_GRAPHS,
                      (*LINK, "val_aupr"), ["eduq"]),
        "link-heads": Spec("Link prediction with learned decoders", heads, p.LINK_GRAPHS,
                           (*LINK, "val_aupr"), ["eduq"]),
        "link-spread": Spec("What the spread over anchors adds", links[:5], p.LINK_GRAPHS,
                            ("spread_auroc", "doubt_auroc", "top_label_ece", "rescaled_ece",
                             "rescaled_ece_floor")),
        "rare-links": Spec("Fitted at 1:1, converted to 1:100 and scored at 1:100",
                           _in("paper", *p.LINK_CALIBRATORS), p.LINK_GRAPHS, ("rare_ratio",)),
        "summary": Spec("The main choices", _in("paper", *p.PLAIN, "gats", "gcso", "gnnsafe", "open-world"),
                        GRAPHS, (*NODE[:3], *OPEN[:4]), mean_only=True),
        "open-world-all": Spec("Every method, on all test nodes", [*main, *rivals[1:]], GRAPHS, OPEN,
                               mean_only=True),
        "open-world": Spec("All test nodes, graph by graph", rivals, GRAPHS, OPEN),
        "open-world-id": Spec("ID test nodes alone", [("paper", "gcn"), *rivals], GRAPHS,
                              (*NODE, "nll_ratio")),
        "open-world-share": Spec("The share of unknown nodes", rivals[2:], GRAPHS,
                                 ("ood_share", "true_ood_share", "share_covered", "share_width")),
        "open-world-parts": Spec("Leaving out one part", _in("paper", "open-world", *p.OPEN_PARTS, "gcn+ts"),
                                 GRAPHS, (*OPEN, "nll"), mean_only=True),
        "open-world-stress": Spec("Other labellings, and no OOD nodes", stress, GRAPHS, stressed,
                                  mean_only=True),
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
    spread = "" if sd is None or metric.endswith("floor") else f" ± {scale * sd:.{digits}f}"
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
    reported = {metric for table, _, _, metric in published() if table in spec.published}
    header = ["Method", *(["Source"] if study.plan else []), "Seeds"]
    for metric in spec.metrics:
        header += [NAMES[metric], *([f"Published {NAMES[metric]}"] if metric in reported else [])]

    def rows(graphs: Sequence[str], sources: Sequence[Source]) -> list[list[str]]:
        lines = []
        for row, source in ((row, source) for row in spec.rows for source in sources):
            columns = {metric: per_seed(source, row, graphs, metric) for metric in spec.metrics}
            if not (seeds := max(map(len, columns.values()))):
                continue
            line = [_label(spec, row), *([source.label] if study.plan else []), str(seeds)]
            for metric, values in columns.items():
                sd = float(np.std(values, ddof=1)) if seeds > 1 and len(values) > 1 else None
                sd = None if metric == "share_covered" else sd
                line.append(number(metric, float(np.mean(values)), sd) if values else "")
                if metric in reported:
                    found = [
                        published().get((t, graphs[0], row[1], metric)) for t in spec.published
                    ]
                    line.append(Styled("".join(number(metric, *f) for f in found if f), "faint"))
            lines.append(line)
        return lines

    groups, graphs = [], study.graphs(spec.graphs)
    for source in study.sources if name.startswith(("open-world", "summary")) else []:
        have = [g for g in graphs if any(source.records(s, g, m) for s, m in spec.rows)]
        if have and (spec.mean_only or len(have) > 1):
            groups.append(Group(f"Mean over {', '.join(map(title, have))}", rows(have, [source])))
    for graph in [] if spec.mean_only else graphs:
        group = _group(study, graph, rows([graph], study.sources), spec.rows)
        if group.rows or graph in spec.graphs:
            groups.append(group)
    plain = [NAMES[metric] for metric in spec.metrics if metric in PLAIN]
    units = (
        ""
        if len(plain) == len(spec.metrics)
        else " In percent" + (f", except {', '.join(plain)}." if plain else ".")
    )
    return Table(f"{spec.caption}. Mean ± s.d. over seeds.{units}", header, groups)


def _label(spec: Spec, row: Row) -> str:
    several = len({setting for setting, _ in spec.rows}) > 1
    return METHODS[row[1]].title + (f" · {SETTINGS[row[0]].title}" if several else "")


def _group(study: Study, graph: str, rows: list[list[str]], cells: Sequence[Row]) -> Group:
    """Where this run has not filled a graph's cells, say how to."""
    group = Group(title(graph), rows)
    if rows and (not study.plan or any(study.sources[0].records(s, graph, m) for s, m in cells)):
        asked = study.plan.profile.methods if study.plan else None
        if not asked or all(method in asked for _, method in cells):
            return group
    reason = study.plan.not_run.get(graph, "") if study.plan else ""
    note = f"Not run. {reason}".strip() + " To run it:" if reason or not rows else "To rerun:"
    return replace(group, note=note, command=f"gcso reproduce --profile paper --datasets {graph}")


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
