"""`gcso links`: from a user's tables to predictions, a report and a saved model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gcso.display.progress import Steps
from gcso.methods.checks import require_at_least
from gcso.methods.links.calibrators import require_share
from gcso.methods.links.predictor import LinkPredictor
from gcso.methods.runtime import Device, isolated, resolve_device
from gcso.own_graph.links import scoring
from gcso.own_graph.links.inputs import Pairs, TypedGraph, require_trainable
from gcso.own_graph.links.result import LinkPredictions
from gcso.own_graph.outputs import OutputFolder, Writer, write_csv
from gcso.own_graph.reading import Reading, read_graph

PREDICTIONS, REPORT = "predictions.csv", "report.html"
MODEL, CALIBRATOR = "model.safetensors", "calibrator.safetensors"


def predict_links(
    nodes: str | Path,
    edges: str | Path,
    out: str | Path | None = None,
    *,
    pairs: str | Path | None = None,
    prevalence: float | None = None,
    features: str | Path | None = None,
    seed: int = 0,
    device: Device = "auto",
    missing: float | None = None,
    per_node: int | None = None,
    columns: Mapping[str, str] | None = None,
    **reading: Any,
) -> LinkPredictions:
    """Propose the links that a graph lacks, or score given pairs, with calibrated probabilities.

    A `LinkPredictor` is trained, unless the pairs come with a model's scores. If some pairs are
    labelled, a `LinkCalibrator` is fitted on them. Links have no direction.

    Args:
        nodes: A table with an id for each node, and features if there are any.
        edges: A table with a source, a target and perhaps a weight for each edge.
        out: A folder for predictions.csv, report.html and what was fitted.
        pairs: A table with the source and target of each pair to score. It may have a `label`
            column (1, 0 or blank), and a model's scores in a `logit` or `prob` column.
        prevalence: The share of true links among the proposals, or among those pairs that have no
            label and are not edges.
        features: A file of further features.
        seed: Fixes the fit.
        device: "auto", "cpu" or "cuda".
        missing: The assumed share of all true links that the edges lack; by default 0.1.
        per_node: How many links to propose for each node; by default 5.
        columns: Other names for columns, as in {"id": "paper"}. "type" names the nodes' types, and
            "label" the pairs' labels.
        **reading: How to read the files, as for `gcso.calibrate`: `ignore`, `keep`, `text`,
            `categorical`, `blank_label` and `encoding`.

    Example:
        >>> result = gcso.predict_links("nodes.csv", "edges.csv", "results")
        >>> print(result)
    """
    _check(pairs, prevalence, missing, per_node, seed)
    settings = {"missing": missing, "per_node": per_node}
    predictor = LinkPredictor(seed=seed, device=resolve_device(device))
    predictor.set_params(**{name: value for name, value in settings.items() if value is not None})
    roles = dict(columns or {})
    type_column = roles.pop("type", None)
    how = Reading(columns=roles, features=features, **reading)
    if how.directed:
        raise ValueError(
            "Links are scored without direction, so a pair's probability is that of a link either "
            "way. If that will do, leave out --directed."
        )
    names, inputs = [PREDICTIONS, REPORT, MODEL, CALIBRATOR], [nodes, edges, pairs, features]
    folder = None if out is None else OutputFolder(out, names, inputs)

    with isolated(), Steps("Reading", "Fitting and scoring", "Writing") as steps:
        graph = read_graph(nodes, edges, how, need_labels=False)
        typed = TypedGraph.of(graph, type_column, how)
        given = None if pairs is None else Pairs.read(pairs, graph, typed.view, how)
        if given is None or given.scores is None:
            require_trainable(graph, predictor.per_node)

        steps.next()
        if given is None:
            scores = scoring.propose(typed, predictor, prevalence)
        else:
            scores = scoring.score(typed, given, predictor, prevalence)
        notes = [*graph.notes, *typed.notes, *(given.notes if given else [])]
        result = LinkPredictions(graph, given, scores, notes)

        steps.next()
        if folder is not None:
            _write(result, folder)
    return result


def _check(
    pairs: object, prevalence: float | None, missing: float | None, per_node: int | None, seed: int
) -> None:
    require_share(prevalence=prevalence, missing=missing)
    require_at_least(0, seed=seed)
    if per_node is not None:
        require_at_least(1, per_node=per_node)
    if prevalence is not None and missing is not None:
        raise ValueError("--prevalence and --missing both say how common links are. Pass one.")
    if pairs is not None and per_node is not None:
        raise ValueError("--per-node is for proposing links, and --pairs for scoring your own.")


def _write(result: LinkPredictions, folder: OutputFolder) -> None:
    writers: dict[str, Writer] = {
        PREDICTIONS: lambda path: write_csv(result.predictions(), path),
        REPORT: lambda path: path.write_text(result.page(), "utf-8"),
    }
    for name, fitted in {
        MODEL: result.scores.predictor,
        CALIBRATOR: result.scores.calibrator,
    }.items():
        if fitted:
            writers[name] = fitted.save
    moved = folder.write(writers)
    result.written = [*moved, f"Wrote {', '.join(writers)} to {folder.path}"]
