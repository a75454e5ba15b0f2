"""Every method, as one line: a structure, a model and a calibrator.

A method's group decides where it runs and which tables show it. One that is in no group, such as
a user's, joins the main tables.
"""

from collections.abc import Callable
from typing import Any

from gcso.methods import detectors
from gcso.methods.calibrators.cagcn import CaGCN
from gcso.methods.calibrators.gats import GATS
from gcso.methods.calibrators.gets import GETS
from gcso.methods.calibrators.gnnsafe import GNNSafe
from gcso.methods.calibrators.open_world import PARTS, OpenWorldCalibrator
from gcso.methods.calibrators.temperature import TemperatureScaling
from gcso.methods.checks import require_choice, require_new_name
from gcso.methods.links.calibrators import LinkCalibrator, PlattScaling
from gcso.methods.links.eduq import EdgeDeltaUQ
from gcso.methods.models.backbones import BACKBONES, gcn_on_all_labels, no_model, train_backbone
from gcso.methods.models.gcn import train_gcn
from gcso.methods.models.gkde import gkde
from gcso.methods.models.hyperu import hyperu_gcn
from gcso.methods.models.oodgat import oodgat
from gcso.methods.structure import controls
from gcso.methods.structure.dcgc import dcgc
from gcso.methods.structure.gcso import GCSO
from gcso.methods.structure.gerdq import gerdq
from gcso.reproduction.experiments.stages import Method, Role, Settings, Stage


def _each(names: str, **rows: Any) -> dict[str, Settings]:
    """The authors' settings per graph. Graphs without a row get the stage's defaults."""
    return {
        dataset: dict(zip(names.split(), row if isinstance(row, tuple) else (row,), strict=True))
        for dataset, row in rows.items()
    }


_GCN = Stage(train_gcn, 1)
_GCSO = Stage(GCSO, 2, per_dataset=_each("edges", cora=16, citeseer=16, digits=16, arxiv=128))
_GERDQ = Stage(
    gerdq,
    1,
    per_dataset=_each("low", cora=0.4, citeseer=0.1, pubmed=0.9, cs=0.1, computers=0.3, photo=0.1),
)
_OODGAT = Stage(
    oodgat,
    2,
    per_dataset=_each(
        "beta eta threshold", computers=(2, 0.05, 0.4), photo=(3, 0.1, 0.4), cs=(4, 0.05, 0.6)
    ),
)
_HYPERU = Stage(
    hyperu_gcn,
    1,
    per_dataset=_each(
        "keep dropout weight_decay lr epochs",
        citeseer=(0.3, 0.08, 3e-4, 5e-4, 400),
        pubmed=(0.8, 0.05, 5e-4, 5e-3, 400),
        physics=(0.3, 0.1, 5e-5, 5e-4, 600),
        photo=(0.3, 0.1, 5e-5, 5e-4, 600),
        computers=(0.3, 0.05, 5e-4, 5e-4, 600),
    ),
)
_GKDE = Stage(
    gkde,
    2,
    per_dataset=_each(
        "hidden dropout epochs teacher_epochs teacher_decay patience",
        **dict.fromkeys(["photo", "computers", "cs", "physics"], (64, 0.2, 2000, 1000, 1e-4, 50)),
    ),
)
_GETS = Stage(
    GETS,
    2,
    per_dataset=_each(
        "lr weight_decay dropout chosen feature_width degree_width hidden balance",
        citeseer=(0.1, 0.01, 0.2, 2, 32, 64, 16, 1),
        pubmed=(0.1, 0, 0.8, 1, 64, 64, 16, 1),
        computers=(0.1, 0, 0.8, 2, 64, 16, 16, 1),
        cs=(0.1, 0, 0.8, 1, 64, 32, 16, 1),
        physics=(0.1, 0.001, 0.2, 1, 64, 64, 16, 1),
        arxiv=(0.1, 0.01, 0.2, 2, 64, 64, 16, 1),
        photo=(0.1, 0.001, 0.8, 2, 64, 32, 32, 0.1),
    ),
)
_TEMPERATURE = Stage(TemperatureScaling, 1)
_CAGCN = Stage(CaGCN, 1)
_GATS = Stage(GATS, 1)
_GNNSAFE = Stage(GNNSafe, 1)
_OPEN = Stage(OpenWorldCalibrator, 4)
_DCGC = Stage(dcgc, 2)  # its GCN is never retrained, so the weights and the model are one stage
_UNIFORM = Stage(controls.uniform, 1)
_SHUFFLED = Stage(controls.shuffled, 1)
_ORACLE = Stage(controls.oracle, 1, told_ood=True)
_ALL_LABELS = Stage(gcn_on_all_labels, 1)
_NO_MODEL = Stage(no_model, 1)
_BACKBONE = Stage(train_backbone, 1)
_EDUQ = Stage(EdgeDeltaUQ, 1)
_EDUQ_V1 = Stage(EdgeDeltaUQ, 2, {"variant": "v1"})
_VANILLA = _EDUQ.but(variant="vanilla")
_PLATT = Stage(PlattScaling, 1)
_EVIDENCE = Stage(LinkCalibrator, 2)

DETECTORS: dict[str, tuple[str, detectors.Detector]] = {
    "energy": ("energy", detectors.energy),
    "gnnsafe": ("GNNSafe's score", detectors.gnnsafe),
    "grasp": ("GRASP", detectors.grasp),
    "gebm": ("GEBM", detectors.gebm),
    "knn": ("kNN", detectors.knn),
}


def _on_backbone(kind: str) -> dict[str, Method]:
    """A temperature, every detector and the open-world calibrator, on one backbone."""
    title, model = BACKBONES[kind], _BACKBONE.but(kind=kind)
    detecting = {
        f"{kind}+{name}": Method(f"{title} + {words}", model, detector=Stage(detector, 1))
        for name, (words, detector) in DETECTORS.items()
    }
    if kind == "gcn":  # it has both calibrators already
        return {"gcn+ts": BASELINE["gcn+ts"], **detecting, "open-world": OPEN["open-world"]}
    return {
        f"{kind}+ts": Method(f"{title} + temperature", model, _TEMPERATURE),
        **detecting,
        f"{kind}+open-world": Method(f"{title} + open-world", model, _OPEN),
    }


def _link(title: str, model: Stage | None, calibrator: Stage | None = None) -> Method:
    return Method(title, model, calibrator, task="link")


PUBLISHED = {  # the rows of the GCSO paper's Tables 3 and 4
    "gcn": Method("GCN", _GCN),
    "gcl": Method("GCL", _GCN.but(gamma=0.02)),
    "oodgat": Method("OODGAT", _OODGAT),
    "hyperu-gcn": Method("HyperU-GCN", _HYPERU),
    "cagcn": Method("CaGCN", _GCN, _CAGCN),
    "gats": Method("GATS", _GCN, _GATS),
    "gerdq": Method("GERDQ", _GCN, structure=(_GERDQ,)),
    "dcgc": Method("DCGC", _DCGC),
    "gcso": Method("GCSO", _GCN, structure=(_GCSO,)),
    "gcso+cagcn": Method("GCSO + CaGCN", _GCN, _CAGCN, (_GCSO,)),
    "gcso+gats": Method("GCSO + GATS", _GCN, _GATS, (_GCSO,)),
}
BASELINE = {"gcn+ts": Method("GCN + temperature", _GCN, _TEMPERATURE)}
CONTROLS = {  # edge weights that nothing learned
    "uniform": Method("Uniform weights", _GCN, structure=(_UNIFORM,)),
    "shuffled": Method("Shuffled weights", _GCN, structure=(_GCSO, _SHUFFLED)),
    "gcso-untrained": Method("GCSO, untrained", _GCN, structure=(_GCSO.but(learn=False),)),
}
ORACLE = {"oracle": Method("Oracle weights", _GCN, structure=(_ORACLE,))}
ABLATED = {
    "gcso-no-entropy": Method("GCSO, no entropy", _GCN, None, (_GCSO.but(entropy=False),)),
    "gcso-no-indicator": Method("GCSO, no indicator", _GCN, None, (_GCSO.but(indicator=False),)),
}
BEST_CASE = {  # the agent learns more from the same episodes
    f"gcso-{n}x": Method(f"GCSO, {n} times the updates", _GCN, structure=(_GCSO.but(updates=n),))
    for n in (4, 16)
}
CASE_STUDY = {
    "gkde": Method("GKDE", _GKDE),
    "gcso+gkde": Method("GCSO + GKDE", _GKDE, structure=(_GCSO,)),
}
RIVALS = {"gets": Method("GETS", _GCN, _GETS), "gnnsafe": Method("GNNSafe", _GCN, _GNNSAFE)}
OPEN = {
    "open-world": Method("Open-world", _GCN, _OPEN),
    "open-world-random": Method("Open-world, told random", _GCN, _OPEN.but(labels="random")),
}
FAIR = {  # these tell the open-world calibrator's gain from the model's
    "gcn-all-labels": Method("GCN on all labels + temperature", _ALL_LABELS),
    "open-world-keep": Method(
        "Open-world, predictions kept", _GCN, _OPEN.but(keep_predictions=True)
    ),
    "open-world-evidence-only": Method("Open-world, evidence only", _NO_MODEL, _OPEN),
}
ON_BACKBONES = {name: parts for kind in BACKBONES for name, parts in _on_backbone(kind).items()}
OPEN_PARTS = {
    f"open-world-no-{part}": Method(f"Without {part}", _GCN, _OPEN.but(without=part))
    for part in PARTS
}
UNANCHORED = {
    "vanilla": _link("Vanilla", _VANILLA),
    "v1-unanchored": _link("v1, no anchor", _EDUQ.but(variant="v1-unanchored")),
}
ANCHORED = {
    "eduq-v1": _link("E-ΔUQ v1", _EDUQ_V1),
    "eduq-v2": _link("E-ΔUQ v2", _EDUQ.but(variant="v2")),
    "eduq-v3": _link("E-ΔUQ v3", _EDUQ.but(variant="v3")),
}
LINK_CALIBRATORS = {
    "platt": _link("Vanilla + Platt", _VANILLA, _PLATT),
    "evidence-only": _link("Evidence only", None, _EVIDENCE),
    "link-calibrator": _link("Link calibrator", _VANILLA, _EVIDENCE),
}

METHODS = (
    (PUBLISHED | BASELINE | CONTROLS | ORACLE | ABLATED | BEST_CASE | CASE_STUDY)
    | (RIVALS | OPEN | FAIR | ON_BACKBONES | OPEN_PARTS)
    | (UNANCHORED | ANCHORED | LINK_CALIBRATORS)
)
BUILT_IN = tuple(METHODS)

Part = str | Callable[..., Any]


def method(name: str) -> Method:
    """The method of that name."""
    require_choice(name, METHODS, "method")
    return METHODS[name]


def register_method(
    name: str,
    *,
    structure: Part | None = None,
    model: Part = "gcn",
    calibrator: Part | None = None,
) -> None:
    """Add a node method: edge weights, a model trained on them, and a calibrator.

    Write the part that is new, and name the rest: a part given as a name is that part of the named
    method. A part of yours is also passed `seed` and `device` if it has parameters of those names.
    It sees no test label.

    Args:
        name: What to call it, in lower case.
        structure: `f(data) -> edge_weight`, one weight per column of `data.edge_index`.
        model: `f(data) -> logits`, of shape (N, K).
        calibrator: A class with `fit(logits, data)` and `predict_proba(logits, data)`, which
            gives (N, K), or (N, K + 1) with "no known class" last.

    Example:
        >>> def halved(data):
        ...     source, target = data.edge_index
        ...     return 0.5 + 0.5 * (source == target)
        >>> gcso.register_method("halved+ts", structure=halved, calibrator="gcn+ts")
        >>> gcso.run("halved+ts", "digits")["accuracy"] > 0.9
        True
    """
    require_new_name(name, BUILT_IN)
    (fit,) = _stages(Role.MODEL, model)
    calibrate = _stages(Role.CALIBRATOR, calibrator)[0] if calibrator else None
    weigh = _stages(Role.STRUCTURE, structure) if structure else ()
    METHODS[name] = Method(name, fit, calibrate, weigh)


def _stages(role: Role, part: Part) -> tuple[Stage, ...]:
    """A user's own code as a stage, or the stages that have this role in the named method."""
    if callable(part):
        return (Stage(part),)
    offered = {
        name: stages
        for name, parts in METHODS.items()
        if parts.task == "node" and (stages := tuple(s for r, s in parts.stages if r is role))
    }
    require_choice(part, offered, role.value)
    return offered[part]
