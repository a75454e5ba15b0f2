"""`gcso calibrate`: from a user's two tables to predictions, a report and a saved calibrator."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

import gcso
from gcso.methods.calibrators.base import Calibrator, as_logits
from gcso.methods.calibrators.open_world import LABELS
from gcso.methods.checks import require_at_least, require_choice
from gcso.methods.embedding import standardise
from gcso.methods.graph import Graph, fingerprint
from gcso.methods.metrics import known_columns
from gcso.methods.runtime import Device, resolve_device
from gcso.own_graph.calibration import Calibration
from gcso.own_graph.reading import Reading, UserGraph, read_graph

CALIBRATORS = {
    "open-world": "OpenWorldCalibrator",
    "temperature": "TemperatureScaling",
    "cagcn": "CaGCN",
    "gats": "GATS",
    "gets": "GETS",
    "gnnsafe": "GNNSafe",
}
OUTPUTS = ("calibrator.safetensors", "report.html", "predictions.csv")
FEWEST_VALIDATION_ROWS = 10


def calibrate(
    nodes: str | Path,
    edges: str | Path,
    out: str | Path | None = None,
    *,
    method: str | None = None,
    labels: str | None = None,
    load: str | Path | None = None,
    directed: bool = False,
    unknown_label: str | None = None,
    blank_label: str | None = None,
    ignore: Sequence[str] = (),
    text: Sequence[str] = (),
    categorical: Sequence[str] = (),
    features: str | Path | None = None,
    encoding: str = "utf-8",
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
    device: Device = "auto",
) -> Calibration:
    """Calibrate the graph in two tables. With `out`, write the results there.

    The arguments are the command's options. `columns` renames columns, as in {"id": "paper"}.
    """
    _check(method, load, out, [nodes, edges])
    _check_labels(labels, method, load)
    require_at_least(0, seed=seed)
    device, saved = resolve_device(device), _load(load)
    classes = getattr(saved, "classes_", []) if saved else None
    reading = Reading(
        columns, directed, unknown_label, blank_label, ignore, text, categorical, features, encoding
    )
    table = read_graph(nodes, edges, reading, classes=classes)
    if table.outputs is None or not saved:
        _complete_split(table, seed)
    data = SimpleNamespace(
        x=table.x,
        edge_index=table.edge_index,
        edge_weight=table.edge_weight,
        y=table.y,
        train_mask=table.train if table.has_split or table.train.any() else None,
        val_mask=table.val,
    )
    outputs, origin = table.outputs, table.input
    if outputs is None:
        outputs, origin = _train(table, data, seed, device)

    settings = {"labels": labels} if labels else {}
    calibrator = saved or getattr(gcso, CALIBRATORS[method or "open-world"])(**settings)
    calibrator.input = table.input
    for name, value in {"seed": seed, "device": device}.items():
        if hasattr(calibrator, name):
            setattr(calibrator, name, value)
    if not saved:
        probs = calibrator.fit_predict_proba(outputs, data).cpu()
        vars(calibrator).update(classes_=table.classes, origin_=origin)
    elif getattr(saved, "origin_", table.input) != origin:
        raise ValueError(
            f"{load} was fitted on another model's outputs. Give it the same kind of columns "
            "(logit_ or prob_) or, if the GCN was trained for it, the same files and seed."
        )
    else:
        probs = calibrator.predict_proba(outputs, data).cpu()

    checked = table.test & (table.y >= 0)
    after = known_columns(probs[checked], len(table.classes))
    if not checked.any() and not saved:
        checked, after = table.val, _cross_fit(calibrator, outputs, data, seed)
    before = as_logits(outputs, table.input)[0][checked].softmax(1)
    result = Calibration(table, calibrator, probs, checked, before, after)
    if out:
        _write(result, Path(out))
    return result


def _check(method: str | None, load: Any, out: Any, inputs: list[Any]) -> None:
    if method and load:
        raise ValueError(
            "A saved calibrator has its own method. Pass --method or --load, not both."
        )
    require_choice(method or "open-world", CALIBRATORS, "method")
    if out and Path(out).exists() and not Path(out).is_dir():
        raise ValueError(f"{out} is a file. --out names a folder.")
    for path in inputs if out else ():
        if Path(path).resolve() in [Path(out, name).resolve() for name in OUTPUTS]:
            raise ValueError(f"{path} would be overwritten by the results. Choose another --out.")


def _check_labels(labels: str | None, method: str | None, load: Any) -> None:
    if labels is None:
        return
    require_choice(labels, LABELS, "labels setting")
    if load:
        raise ValueError("A saved calibrator is already fitted. Pass --labels or --load, not both.")
    if method not in (None, "open-world"):
        raise ValueError(f"--labels is a setting of the open-world method, not of {method}.")


def _load(path: str | Path | None) -> Calibrator | None:
    saved = gcso.load(path) if path else None
    if saved and not isinstance(saved, Calibrator):
        raise ValueError(f"{path} holds a {type(saved).__name__}, which is not a node calibrator.")
    return saved


def _complete_split(nodes: UserGraph, seed: int) -> None:
    """For a GCN trained here, labels that no split claims are dealt out 3:2 within each class."""
    fail = nodes.fail
    if nodes.outputs is None and not nodes.val.any():
        pool = nodes.train if nodes.train.any() else (nodes.y >= 0) & ~nodes.test
        rng, nodes.val = np.random.default_rng(seed), np.zeros_like(pool)
        for label in range(len(nodes.classes)):
            members = rng.permutation(np.flatnonzero(pool & (nodes.y == label)))
            nodes.val[members[: round(0.4 * len(members))]] = True
        nodes.train = pool & ~nodes.val
    if nodes.outputs is not None and not (nodes.train | nodes.val).any():
        fail(
            "with a model's outputs it needs a split column, to tell which labels the model has "
            "seen. Mark those rows train, and the other labelled rows val or test."
        )
    if nodes.val.sum() < FEWEST_VALIDATION_ROWS or len(nodes.classes) < 2:
        fail(
            f"too few labels: there are {nodes.val.sum()} validation rows and {len(nodes.classes)} "
            f"classes, and it takes {FEWEST_VALIDATION_ROWS} and 2. Label more nodes, or mark "
            "more as val."
        )
    untrained = np.setdiff1d(range(len(nodes.classes)), nodes.y[nodes.train])
    if nodes.outputs is None and len(untrained):
        fail(
            f"too few labels: class {nodes.classes[untrained[0]]!r} has no train row. Mark some as "
            "train, or name it with --unknown-label.",
            int((nodes.y == untrained[0]).argmax()),
        )


def _train(nodes: UserGraph, data: SimpleNamespace, seed: int, device: Device) -> tuple[Any, str]:
    """The GCN's logits, and a name for all that they follow from."""
    if nodes.x is None:
        nodes.fail("it has no features to train on. Add some, or a model's logit_ columns.")
    graph = Graph(data, torch.device("cpu"))
    x = standardise(graph.x).dense()
    inputs = fingerprint(x, graph.edge_index, graph.adjacency.values, graph.y, graph.train)
    logits = gcso.train_gcn(SimpleNamespace(**vars(data) | {"x": x}), seed, device=device)
    return logits, f"gcn {seed} {inputs}"


def _cross_fit(calibrator: Calibrator, outputs: Any, data: SimpleNamespace, seed: int) -> Tensor:
    """P(class | known) of each validation row, from a calibrator that did not see its label."""
    rows, folds = np.flatnonzero(data.val_mask), 5 if len(data.y) < 50_000 else 2
    fold = np.random.default_rng(seed).permutation(len(rows)) % folds
    probs = torch.empty(len(rows), calibrator.num_classes_, dtype=torch.float64)
    for held_out in (fold == index for index in range(folds)):
        rest = SimpleNamespace(**vars(data) | {"val_mask": rows[~held_out]})
        predicted = replace(calibrator).fit_predict_proba(outputs, rest)
        probs[held_out] = known_columns(predicted[rows[held_out]].cpu(), calibrator.num_classes_)
    return probs


def _write(result: Calibration, folder: Path) -> None:
    report = result.page()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder) as partial:
        saved, page, predictions = (Path(partial, name) for name in OUTPUTS)
        result.calibrator.save(saved)
        page.write_text(report, "utf-8")
        result.write_predictions(predictions)
        for path in (saved, page, predictions):
            path.replace(folder / path.name)
