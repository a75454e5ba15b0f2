"""`gcso calibrate`: tables, then a graph, a fit and a review, then the outputs."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import torch

from gcso.display.progress import Steps
from gcso.methods import storage
from gcso.methods.calibrators.open_world import LABELS
from gcso.methods.checks import require_at_least, require_choice
from gcso.methods.models.backbones import BACKBONES
from gcso.methods.review import groups
from gcso.methods.review.inputs import require_error_rate
from gcso.methods.review.review import Review
from gcso.methods.runtime import CPU, Device, isolated, resolve_device, seeded
from gcso.own_graph import sheet, version_1
from gcso.own_graph.fitting import CALIBRATORS, Arrays, Fit, fit_anew, new_calibrator
from gcso.own_graph.outputs import OutputFolder, Writer, write_csv
from gcso.own_graph.reading import Reading, UserGraph, read_graph
from gcso.own_graph.report import Calibration
from gcso.own_graph.result import Check, Findings
from gcso.own_graph.saved import FittedTables, Saved
from gcso.own_graph.splitting import complete_split

MODEL, REPORT, PREDICTIONS = "calibrator.safetensors", "report.html", "predictions.csv"


@isolated()
def calibrate(
    nodes: str | Path,
    edges: str | Path,
    out: str | Path | None = None,
    *,
    model: str | None = None,
    method: str | None = None,
    labels: str | None = None,
    load: str | Path | None = None,
    reviewed: str | Path | None = None,
    max_error: float = 0.05,
    review_size: int = sheet.ROWS,
    features: str | Path | None = None,
    text: Sequence[str] = (),
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    directed: bool = False,
    unknown_label: str | None = None,
    blank_label: str | None = None,
    encoding: str = "utf-8",
    seed: int = 0,
    device: Device = "auto",
) -> Calibration:
    """Calibrate the graph in two tables, as the command `gcso calibrate` does.

    Args:
        nodes: A table with an id, a label and features for each node. It may also have a split,
            and a model's outputs in columns named logit_<class> or prob_<class>.
        edges: A table with a source, a target and perhaps a weight for each edge.
        out: A folder for predictions.csv, review.csv, report.html and the saved model.
        model: What to train if there are no outputs: "gcn" (the default), "sage" or "gat".
        method: "open-world" (the default), "temperature", "cagcn", "gats", "gets" or "gnnsafe".
        labels: "any" (the default), or "random" if they are a random sample of each class.
        load: A saved model to apply, in place of a new fit.
        reviewed: An earlier run's review.csv, with some or all of its labels filled in.
        max_error: The greatest expected share of errors among the accepted predictions.
        review_size: The number of nodes in the sheet to review.
        features: A file of further features.
        text: Columns whose words are features.
        categorical: Columns whose values are categories.
        ignore: Columns to leave out.
        keep: Columns to use, though they look like an identifier or a copy of the label.
        columns: Other names for columns, as in {"id": "paper"}.
        directed: Whether edges carry messages from source to target only.
        unknown_label: A label that marks nodes of no known class. It is for scoring only.
        blank_label: A text that stands for no label.
        encoding: Of the text files.
        seed: Fixes the fit and the sample to review.
        device: "auto", "cpu" or "cuda".

    Example:
        >>> result = calibrate("nodes.csv", "edges.csv", "results")
        >>> result = calibrate("nodes.csv", "edges.csv", "results", reviewed="results/review.csv")
        >>> result.predictions().to_pandas()
    """
    _check_settings(model, method, labels, load)
    require_error_rate(max_error)
    require_at_least(0, seed=seed)
    require_at_least(1, review_size=review_size)
    device, folder = resolve_device(device), None
    if out is not None:
        folder = OutputFolder(out, [MODEL, REPORT, PREDICTIONS], [nodes, edges, features, reviewed])
    saved = None if load is None else Saved.load(load)
    reading = Reading(
        columns=columns,
        directed=_directed(directed, saved),
        unknown_label=unknown_label,
        blank_label=blank_label,
        ignore=ignore,
        keep=keep,
        text=text,
        categorical=categorical,
        features=features,
        encoding=encoding,
    )

    main_step = "Fitting" if saved is None else "Scoring"
    with Steps("Reading", main_step, "Deciding", "Writing") as steps:
        graph = _read(nodes, edges, reading, saved, seed)
        filled = None if reviewed is None else sheet.read_sheet(reviewed, graph, reading)
        if model and graph.outputs is not None:
            graph.fail("it holds a model's outputs, so no model is trained. Leave out --model.")

        steps.next()
        data = Arrays.of(graph, reading.directed)
        if saved is None:
            calibrator = new_calibrator(
                method or "open-world", labels=labels or "any", seed=seed, device=device
            )
            fit = fit_anew(graph, data, calibrator, model or "gcn", seed, device)
            tables: FittedTables | None = FittedTables.of(graph, reading.directed)
        else:
            fit, tables = saved.apply(graph, data, seed, device), saved.tables

        steps.next()
        findings = _decide(graph, data, fit, filled, review_size, max_error, seed)
        result = Calibration(findings)

        steps.next()
        if folder is not None:
            sheets, result.sheet_note = _sheet(folder, findings, filled, review_size, encoding)
            writers: dict[str, Writer] = {
                PREDICTIONS: lambda path: write_csv(findings.predictions(), path),
                **sheets,
                REPORT: lambda path: path.write_text(result.page(), "utf-8"),
                MODEL: lambda path: storage.save(fit.model, path, tables),
            }
            moved = folder.write(writers, users=sheets if filled else ())
            result.written = [*moved, f"Wrote {', '.join(writers)} to {folder.path}"]
    return result


def _check_settings(
    model: str | None, method: str | None, labels: str | None, load: str | Path | None
) -> None:
    for option, value, valid in [
        ("model", model, BACKBONES),
        ("method", method, CALIBRATORS),
        ("labels", labels, LABELS),
    ]:
        if value is None:
            continue
        require_choice(value, valid, f"value of --{option}")
        if load is not None:
            raise ValueError(
                f"A saved model is already fitted. Pass --{option} or --load, not both."
            )
    if labels and method not in (None, "open-world"):
        raise ValueError(f"--labels is a setting of the open-world method, not of {method}.")


def _directed(asked: bool, saved: Saved | None) -> bool:
    """A saved model reads edges as it did when it was fitted."""
    if saved is None or saved.tables is None:
        return asked
    if asked and not saved.tables.directed:
        raise ValueError(f"{saved.path} was fitted on undirected edges. Leave out --directed.")
    return saved.tables.directed


def _read(
    nodes: str | Path, edges: str | Path, reading: Reading, saved: Saved | None, seed: int
) -> UserGraph:
    """The graph, with the train and validation rows that the model has or will have."""
    if saved is None:
        graph = read_graph(nodes, edges, reading)
    else:
        recipe = saved.tables.recipe if saved.tables else None
        graph = read_graph(nodes, edges, reading, classes=saved.classes, recipe=recipe)
    if saved is None or (version_1.trained_its_gcn(saved.model) and graph.outputs is None):
        complete_split(graph, seed)
    elif saved.tables:
        saved.tables.restore_split(graph)
    return graph


def _decide(
    graph: UserGraph,
    data: Arrays,
    fit: Fit,
    filled: sheet.FilledSheet | None,
    review_size: int,
    max_error: float,
    seed: int,
) -> Findings:
    """Take in the reviewer's answers, accept what is safe, and group what is unknown."""
    order = sheet.drawing_order(graph.ids, graph.train | graph.val, seed)
    review = Review.from_probabilities(fit.probs, data.view, len(graph.classes), seed, order)
    notes = sheet.tell(review, filled, review_size) if filled else []
    probs, acceptance = review.predict_proba(), review.assess(max_error)
    with seeded(seed, CPU):
        view, points = data.view, review.coordinates_
        settled = acceptance.accepted.index_fill(0, view.labelled, True)
        group_of = groups.group_unknown_nodes(probs, points, settled)
        described = groups.describe(group_of, probs, points, view)
    return Findings(
        graph=graph,
        fit=fit,
        check=Check.of(graph, data, fit, review, seed),
        review=review,
        acceptance=acceptance,
        probs=probs,
        group_of=group_of.numpy(),
        groups=described,
        answer_names=filled.written if filled else {},
        review_notes=notes,
    )


def _sheet(
    folder: OutputFolder,
    findings: Findings,
    filled: sheet.FilledSheet | None,
    size: int,
    encoding: str,
) -> tuple[dict[str, Writer], str]:
    """The sheet to write, if any, and a sentence about it. One with answers is never replaced."""
    review = findings.review
    drawn, rest = review.order_.tensor_split([max(size, len(review.sample_))])
    nodes = torch.cat([drawn, rest[review.told_[rest]]]).numpy()
    writer = partial(
        sheet.write_sheet, graph=findings.graph, nodes=nodes, earlier=filled, encoding=encoding
    )
    if not folder.holds_users(sheet.SHEET):
        return {sheet.SHEET: writer}, ""
    if filled is None:
        return {}, (
            f"The {sheet.SHEET} in this folder has been edited, so it was left as it is. Its "
            f"answers were NOT used: pass --reviewed {folder.path / sheet.SHEET} for that."
        )
    if set(nodes.tolist()) <= set(filled.written):
        return {}, ""
    name = folder.free_name(sheet.SHEET)
    return {name: writer}, f"{name} has this graph's whole sample, with your answers so far."
