"""Every results table: our mean ± s.d. and seeds, beside the published value and noise floor."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gcso.display.markup import Group, Styled, Table
from gcso.methods.checks import require_choice
from gcso.reproduction.data.benchmarks import BENCHMARKS
from gcso.reproduction.experiments import profiles as p
from gcso.reproduction.experiments import registry as r
from gcso.reproduction.experiments.profiles import GRAPHS, Block, Row
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.experiments.settings import ALL_KNOWN, SETTINGS, WITH_OOD
from gcso.reproduction.report.measures import LINK, NAMES, NODE, OPEN, PLAIN, number
from gcso.reproduction.report.published import Entry, Value, published
from gcso.reproduction.report.study import Source, Study, title


@dataclass(frozen=True)
class Spec:
    """What a table shows."""

    caption: str
    rows: Sequence[Row]
    metrics: Sequence[str]
    graphs: Sequence[str] = GRAPHS
    published: Sequence[str] = ()  # tables of published.csv
    mean: bool = False  # over the graphs
    by_graph: bool = True


def _paper(*methods: str) -> list[Row]:
    return Block("paper", methods).rows


def _rows(blocks: Iterable[Block]) -> list[Row]:
    return [row for block in blocks for row in block.rows]


def _added(task: str) -> list[str]:
    return [name for name in p.added_methods() if METHODS[name].task == task]


def specs() -> dict[str, Spec]:
    """Every results table, by the name of its exported files."""
    return _gcso_specs() | _link_specs() | _open_world_specs()


def _gcso_specs() -> dict[str, Spec]:
    main = _paper(*p.MAIN, *_added("node"))
    by_method = zip(*(block.rows for block in p.WITH_AND_WITHOUT), strict=True)
    presence = [row for rows in by_method for row in rows]
    controlled = _paper(*p.CONTROLLED)
    weighted = _paper("gerdq", "dcgc", "gcso", "gcso-untrained", "shuffled")
    study = [row for row in p.CASE_STUDY.rows if row[1] != "gcn"]
    # fmt: off
    return {
        "table-1": Spec("The GCN on original and on oracle weights (the paper's Table 1)",
                        p.ORACLE.rows, NODE, GRAPHS, ["gcso-1"]),
        "with-and-without": Spec("The GCN and its calibrators, with and without OOD nodes",
                                 presence, (*NODE, "ece_over", "ece_under")),
        "table-3": Spec("Citation graphs and Chameleon (the paper's Table 3)",
                        main, NODE, p.TABLE_3, ["gcso-3"]),
        "table-4": Spec("The larger graphs (the paper's Table 4)",
                        main, NODE, p.TABLE_4, ["gcso-4"]),
        "controls": Spec("GCSO, its controls and the GCN, which have the most seeds",
                         controlled, NODE, GRAPHS, ["gcso-3", "gcso-4"]),
        "weights": Spec("The learned edge weights",
                        weighted, ("weight_mean", "weight_sd", "weight_auroc")),
        "release-classes": Spec("With the ID classes of the authors' code",
                                _rows(p.RELEASED), NODE, p.RELEASED[0].graphs,
                                ["gcso-3", "gcso-4"]),
        "best-case": Spec("GCSO with more updates of its agent",
                          p.BEST_CASE.rows, (*NODE, "weight_auroc"), p.BEST_CASE.graphs),
        "table-5": Spec("The reward's two terms (the paper's Table 5)",
                        p.ABLATION.rows, NODE, p.ABLATION.graphs, ["gcso-5"]),
        "table-6": Spec("GKDE on original and on GCSO's weights (the paper's Table 6)",
                        study, (*NODE, "ood_auroc", "ood_aupr"), p.CASE_STUDY.graphs, ["gcso-6"]),
    }
    # fmt: on


def _link_specs() -> dict[str, Spec]:
    spec = partial(Spec, graphs=p.LINK_GRAPHS)
    spread = ("spread_auroc", "doubt_auroc", "top_label_ece", "rescaled_ece", "rescaled_ece_floor")
    # fmt: off
    return {
        "links": spec("Link prediction with a dot-product decoder",
                      [*p.LINKS.rows, *_paper(*_added("link"))], LINK, published=["eduq"]),
        "link-heads": spec("Link prediction with learned decoders",
                           _rows(p.LINK_HEADS), LINK, published=["eduq"]),
        "link-spread": spec("What the spread over anchors adds",
                            _paper(*r.UNANCHORED, *r.ANCHORED), spread),
        "rare-links": spec("Fitted at 1:1, converted to 1:100 and scored at 1:100",
                           _paper(*r.LINK_CALIBRATORS), ["rare_ratio"]),
    }
    # fmt: on


def _open_world_specs() -> dict[str, Spec]:
    with_mean, mean_only = partial(Spec, mean=True), partial(Spec, mean=True, by_graph=False)
    rivals = _paper(*r.BASELINE, *r.RIVALS, *r.OPEN)
    share = ("ood_share", "true_ood_share", "share_covered", "share_width")
    stressed = (*OPEN[:3], "accuracy", *share)
    # fmt: off
    return {
        "summary": mean_only("The main choices",
                             _paper(*p.PLAIN, "gats", "gcso", "gnnsafe", *r.OPEN),
                             (*NODE[:3], *OPEN[:4])),
        "open-world-all": mean_only("Every method, on all test nodes",
                                    _paper(*p.MAIN, *_added("node"), *r.RIVALS, *r.OPEN), OPEN),
        "open-world": Spec("All test nodes, graph by graph", rivals, OPEN),
        "open-world-id": with_mean("ID test nodes alone",
                                   [*_paper("gcn"), *rivals], (*NODE, "nll_ratio")),
        "open-world-share": with_mean("The share of unknown nodes",
                                      _paper("gnnsafe", *r.OPEN), share),
        "open-world-parts": mean_only("Leaving out one part",
                                      _paper("open-world", *r.OPEN_PARTS, *r.BASELINE),
                                      (*OPEN, "nll")),
        "open-world-fair": mean_only("What the model and the extra labels each add",
                                     _paper(*r.BASELINE, *r.FAIR, "open-world"), (*OPEN, "nll")),
        "open-world-detectors": mean_only("Detectors on three backbones", _paper(*r.ON_BACKBONES),
                                          ("ood_auroc", "ood_aupr", "share_error", "accuracy")),
        "open-world-stress": mean_only("With OOD nodes, by labelling",
                                       _rows(Block(s, p.STRESSED) for s in WITH_OOD), stressed),
        "open-world-all-known": mean_only("With no OOD node, by labelling",
                                          _rows(Block(s, p.STRESSED) for s in ALL_KNOWN), stressed),
        "open-world-years": Spec("Labelled up to 1997, and scored on later papers",
                                 _rows(p.YEARS), stressed, [p.BY_YEAR]),
    }
    # fmt: on


def per_seed(source: Source, row: Row, graphs: Sequence[str], metric: str) -> list[float]:
    """A score for each seed, averaged over graphs; only the seeds that every graph has."""
    columns = [source.values(row[0], graph, row[1], metric) for graph in graphs]
    seeds = sorted(set.intersection(*map(set, columns))) if columns else []
    return [float(np.mean([column[seed] for column in columns])) for seed in seeds]


def table(study: Study, name: str) -> Table:
    """One of `specs()`, by name."""
    require_choice(name, specs(), "table")
    spec = specs()[name]
    # The scores come first, so that they are what a narrow screen shows.
    header = ["Method", *(NAMES[metric] for metric in spec.metrics), "Seeds"]
    groups = _means(study, spec) if spec.mean else []
    if spec.by_graph:
        groups += filter(None, (_graph(study, spec, graph) for graph in study.graphs(spec.graphs)))
    return Table(_caption(spec, groups), header, groups, name)


def _caption(spec: Spec, groups: Sequence[Group]) -> str:
    said = [f"{spec.caption}.", "Mean ± s.d. over the seeds that the rows share."]
    plain = [NAMES[metric] for metric in spec.metrics if metric in PLAIN]
    if len(plain) < len(spec.metrics):
        said.append(f"In percent, except {', '.join(plain)}." if plain else "In percent.")
    if spec.published:
        said.append("A published value stands under ours, in brackets.")
    if any("†" in row[0] for group in groups for row in group.rows):
        said.append("† marks results from an earlier version of the method.")
    return " ".join(said)


def score_cell(metric: str, values: Sequence[float], theirs: Value | None = None) -> str:
    """Our mean and s.d., over the published value. A CSV gets each as a fraction."""
    if not values:
        return ""
    mean, sd = float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None
    fields = {"": mean, "s.d.": sd}
    if theirs:
        fields |= {"published": theirs.mean, "published s.d.": theirs.sd}
    below = [f"({number(metric, *theirs)})"] if theirs else []
    return Styled(number(metric, mean, sd), below=below, fields=fields)


def _lines(
    study: Study, spec: Spec, graphs: Sequence[str], sources: Sequence[Source]
) -> list[list[str]]:
    lines = []
    comparable = [source.on_shared_seeds(spec.rows, graphs) for source in sources]
    for row, source in itertools.product(spec.rows, comparable):
        columns = {metric: per_seed(source, row, graphs, metric) for metric in spec.metrics}
        if not (seeds := max(map(len, columns.values()))):
            continue
        label = _label(spec, row) + source.mark([row[1]])
        run = [source.label] if study.plan else []
        line: list[str] = [Styled(label, below=run, fields={"": label, "run": source.label})]
        for metric, values in columns.items():
            entries = (Entry(table, graphs[0], row[1], metric) for table in spec.published)
            theirs = next(filter(None, map(published().get, entries)), None)
            line.append(score_cell(metric, values, theirs))
        lines.append([*line, str(seeds)])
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
        names = "; ".join(dict.fromkeys(METHODS[method].title for method in absent))
        group.note = f"Not run: {names}. To run them:"
    else:
        group.note = "To rerun:"
    group.command = f"gcso reproduce --profile paper --datasets {graph}"
    return group


def graph_sizes(study: Study) -> Table:
    """The paper's Table 2."""
    header = ["Graph", "ID classes", "Nodes", "Edges", "Features", "Nodes kept"]
    header += ["Train", "Validation", "Test", "OOD in test"]
    rows: list[list[str]] = []
    for graph in study.graphs(p.PUBLISHED_GRAPHS):
        source, known = study.freshest(graph, [("paper", "gcn")]), BENCHMARKS[graph].id_classes
        counts = source.records("paper", graph, "gcn")[0]["figures"]["counts"] if source else {}
        cells: list[str] = [Styled(f"{count:,}", fields={"": count}) for count in counts.values()]
        classes = f"0 to {known[-1]}" if isinstance(known, range) else ", ".join(map(str, known))
        name = title(graph) + ("" if cells else " (not run)")
        rows.append([name, classes, *(cells or [""] * (len(header) - 2))])
    caption = (
        "Nodes, edges and features as published, then the protocol's split at seed 0 (the paper's "
        "Table 2)."
    )
    return Table(caption, header, [Group("", rows)], "table-2")
