"""What was read and what was fitted, in sentences."""

from gcso.methods.classifier import NodeClassifier
from gcso.methods.models.backbones import BACKBONES
from gcso.own_graph.result import Findings
from gcso.own_graph.wording import listed


def what_was_read(found: Findings) -> list[str]:
    graph = found.graph
    labelled, split = graph.y >= 0, graph.train | graph.val | graph.test
    labels = (
        f"The labels are {graph.train.sum():,} train, {graph.val.sum():,} validation and "
        f"{(graph.test & labelled).sum():,} test."
    )
    if unused := (labelled & ~split).sum():
        labels += f" Another {unused:,} have no split, and were not used."
    classes = f"There are {len(graph.classes):,} known classes: {listed(graph.classes)}."
    return [*graph.notes, classes, labels, *_model(found), *found.review_notes]


def _model(found: Findings) -> list[str]:
    model, calibrator = found.fit.model, type(found.fit.calibrator).__name__
    if not isinstance(model, NodeClassifier):
        source = "a GCN" if found.graph.outputs is None else "your model"
        loaded = "" if found.fit.is_new else "a saved "
        return [f"The outputs of {source} were calibrated by {loaded}{calibrator}."]
    name = BACKBONES[model.kind_]
    origin = f"A {name} was trained here" if found.fit.is_new else f"A saved {name} was applied"
    said = [f"{origin}, and calibrated by {calibrator}."]
    if model.inputs_.structure is not None:
        said.append("There are no features, so it learned from the graph's structure alone.")
    if found.graph.edge_weight is not None and model.kind_ != "gcn":
        said.append(f"{name} does not read edge weights. The GCN does.")
    return said
