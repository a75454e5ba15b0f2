"""Calibrators that `gcso calibrate` saved in format 1.

They hold their class names in `classes_`. That release saved no GCN, only its seed and a
fingerprint of its inputs in `origin_`, so such a GCN has to be trained again.
"""

from dataclasses import replace

from gcso.methods.calibrators.base import Calibrator
from gcso.methods.embedding import standardise
from gcso.methods.graph import fingerprint
from gcso.methods.models.gcn import train_gcn
from gcso.methods.runtime import Device
from gcso.own_graph.fitting import Arrays, Fit


def class_names(model: object) -> list[str]:
    return vars(model).get("classes_", [])


def trained_its_gcn(model: object) -> bool:
    return vars(model).get("origin_", "").startswith("gcn ")


def retrain_and_apply(calibrator: Calibrator, data: Arrays, seed: int, device: Device) -> Fit:
    view = data.view
    x = standardise(view.x).dense()
    inputs = fingerprint(x, view.edge_index, view.adjacency.values, view.y, view.train)
    if vars(calibrator)["origin_"] != f"gcn {seed} {inputs}":
        raise ValueError(
            "This calibrator was saved by gcso 0.1.0 without its GCN, so it needs the same files "
            "and seed as then. Run without --load, to save a model that can score other files."
        )
    logits = train_gcn(replace(data, x=x), seed, device=device)
    return Fit(calibrator, logits, calibrator.predict_proba(logits, data), is_new=False)
