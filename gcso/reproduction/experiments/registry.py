"""Every method, as one line: a structure, a model and a calibrator."""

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
from gcso.reproduction.experiments.stages import Method, Settings, Stage


def _each(names: str, **rows: Any) -> dict[str, Settings]:
    """The authors' settings per graph. Graphs without a row get the stage's defaults."""
    return {
        dataset: dict(zip(names.split(), row if isinstance(row, tuple) else (row,), strict=True))
        for dataset, row in rows.items()
    }


_GCN = Stage(train_gcn, 1)
_GCSO = Stage(GCSO, 1, per_dataset=_each("edges", cora=16, citeseer=16, digits=16, arxiv=128))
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
    1,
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
_CAGCN, _GATS, _OPEN = Stage(CaGCN, 1), Stage(GATS, 1), Stage(OpenWorldCalibrator, 2)
_EDUQ, _EVIDENCE = Stage(EdgeDeltaUQ, 1), Stage(LinkCalibrator, 1)
_VANILLA = _EDUQ.but(variant="vanilla")
_TEMPERATURE = Stage(TemperatureScaling, 1)

DETECTORS: dict[str, tuple[str, detectors.Detector]] = {
    "energy": ("energy", detectors.energy),
    "gnnsafe": ("GNNSafe's score", detectors.gnnsafe),
    "grasp": ("GRASP", detectors.grasp),
    "gebm": ("GEBM", detectors.gebm),
    "knn": ("kNN", detectors.knn),
}


def _on_backbone(kind: str) -> dict[str, Method]:
    """Every detector on one backbone; and two calibrators, which the GCN has already."""
    title, model = BACKBONES[kind], Stage(train_backbone, 1, {"kind": kind})
    methods = {
        f"{kind}+{name}": Method(f"{title} + {words}", model, detector=Stage(detector, 1))
        for name, (words, detector) in DETECTORS.items()
    }
    if kind != "gcn":
        methods[f"{kind}+ts"] = Method(f"{title} + temperature", model, _TEMPERATURE)
        methods[f"{kind}+open-world"] = Method(f"{title} + open-world", model, _OPEN)
    return methods


# fmt: off
METHODS = {
    "gcn": Method("GCN", _GCN),
    "gcn+ts": Method("GCN + temperature", _GCN, _TEMPERATURE),
    "gcl": Method("GCL", _GCN.but(gamma=0.02)),
    "oodgat": Method("OODGAT", _OODGAT),
    "hyperu-gcn": Method("HyperU-GCN", _HYPERU),
    "cagcn": Method("CaGCN", _GCN, _CAGCN),
    "gats": Method("GATS", _GCN, _GATS),
    "gerdq": Method("GERDQ", _GCN, structure=(_GERDQ,)),
    "dcgc": Method("DCGC", Stage(dcgc, 2)),  # its GCN is never retrained, so the two are one stage
    "gcso": Method("GCSO", _GCN, structure=(_GCSO,)),
    "gcso+cagcn": Method("GCSO + CaGCN", _GCN, _CAGCN, (_GCSO,)),
    "gcso+gats": Method("GCSO + GATS", _GCN, _GATS, (_GCSO,)),
    "uniform": Method("Uniform weights", _GCN, structure=(Stage(controls.uniform, 1),)),
    "shuffled": Method("Shuffled weights", _GCN, structure=(_GCSO, Stage(controls.shuffled, 1))),
    "gcso-untrained": Method("GCSO, untrained", _GCN, structure=(_GCSO.but(learn=False),)),
    "oracle": Method("Oracle weights", _GCN, structure=(Stage(controls.oracle, 1, told_ood=True),)),
    "gcso-no-entropy": Method("GCSO, no entropy", _GCN, None, (_GCSO.but(entropy=False),)),
    "gcso-no-indicator": Method("GCSO, no indicator", _GCN, None, (_GCSO.but(indicator=False),)),
    "gkde": Method("GKDE", _GKDE),
    "gcso+gkde": Method("GCSO + GKDE", _GKDE, structure=(_GCSO,)),
    "gets": Method("GETS", _GCN, _GETS),
    "gnnsafe": Method("GNNSafe", _GCN, Stage(GNNSafe, 1)),
    "open-world": Method("Open-world", _GCN, _OPEN),
    "open-world-random": Method("Open-world, told random", _GCN, _OPEN.but(labels="random")),
    "open-world-keep": Method("Open-world, predictions kept", _GCN,
                              _OPEN.but(keep_predictions=True)),
    "open-world-evidence-only": Method("Open-world, evidence only", Stage(no_model, 1), _OPEN),
    "gcn-all-labels": Method("GCN on all labels + temperature", Stage(gcn_on_all_labels, 1)),
    **{name: method for kind in BACKBONES for name, method in _on_backbone(kind).items()},
    **{f"open-world-no-{part}": Method(f"Without {part}", _GCN, _OPEN.but(without=part))
       for part in PARTS},
    "vanilla": Method("Vanilla", _VANILLA, task="link"),
    "v1-unanchored": Method("v1, no anchor", _EDUQ.but(variant="v1-unanchored"), task="link"),
    "eduq-v1": Method("E-ΔUQ v1", _EDUQ.but(variant="v1"), task="link"),
    "eduq-v2": Method("E-ΔUQ v2", _EDUQ.but(variant="v2"), task="link"),
    "eduq-v3": Method("E-ΔUQ v3", _EDUQ.but(variant="v3"), task="link"),
    "platt": Method("Vanilla + Platt", _VANILLA, Stage(PlattScaling, 1), task="link"),
    "evidence-only": Method("Evidence only", None, _EVIDENCE, task="link"),
    "link-calibrator": Method("Link calibrator", _VANILLA, _EVIDENCE, task="link"),
}
# fmt: on
_BUILT_IN = tuple(METHODS)


def method(name: str) -> Method:
    require_choice(name, METHODS, "method")
    return METHODS[name]


def register_method(
    name: str,
    *,
    structure: str | Callable[..., Any] | None = None,
    model: str | Callable[..., Any] = "gcn",
    calibrator: str | Callable[..., Any] | None = None,
) -> None:
    """Add a node method. A part given as a name is that part of the named method.

    Args:
        structure: `f(data) -> edge_weight`, one weight per column of `data.edge_index`.
        model: `f(data) -> logits`, for every node.
        calibrator: A class with `fit(logits, data)` and `predict_proba(logits, data)`.

    Each is also passed `seed` and `device` if it has parameters of those names.
    """
    require_new_name(name, _BUILT_IN)

    def part(kind: str, given: str | Callable[..., Any] | None) -> Any:
        if isinstance(given, str):
            having = [k for k, m in METHODS.items() if m.task == "node" and getattr(m, kind)]
            require_choice(given, having, kind)
            return getattr(METHODS[given], kind)
        stage = given and Stage(given)
        return (stage,) if stage and kind == "structure" else stage

    parts = part("model", model), part("calibrator", calibrator), part("structure", structure) or ()
    METHODS[name] = Method(name, *parts)
