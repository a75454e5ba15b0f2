"""The two tasks. A problem keeps the answers, and hands its stages only what they may see."""

import copy
import warnings
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol, runtime_checkable

import torch
from torch import Tensor

from gcso.methods import metrics
from gcso.methods.calibrators.base import Calibrator
from gcso.methods.checks import as_tensor, require_no_softmax
from gcso.methods.detectors import ModelStates, best_bin_share
from gcso.methods.graph import Graph
from gcso.methods.links.eduq import mean_logit, summarise
from gcso.methods.links.splits import split_links
from gcso.methods.models.outputs import ReweightedLogits, ScoredLogits
from gcso.methods.pyg import Data
from gcso.reproduction.data.benchmarks import Benchmark, load_dataset, without_answers
from gcso.reproduction.experiments import scoring
from gcso.reproduction.experiments.outputs import (
    LinkOutputs,
    LinkPredictions,
    NodeOutputs,
    NodePredictions,
    Outputs,
    Predictions,
    required,
)
from gcso.reproduction.experiments.scoring import Scored
from gcso.reproduction.experiments.settings import Setting
from gcso.reproduction.experiments.stages import Role, Stage

RARE = 100  # non-links per link in the realistic test set
NO_INTERVAL = (torch.nan, torch.nan)


@runtime_checkable
class EstimatesShare(Protocol):
    """A fitted calibrator that says what share of the unlabelled nodes is OOD."""

    ood_share_: float


@runtime_checkable
class BoundsShare(Protocol):
    """One that gives an interval for that share."""

    ood_share_interval_: tuple[float, float]


class Problem(ABC):
    """A graph, split for one seed."""

    outputs: ClassVar[type[Outputs]]

    def __init__(self, spec: Benchmark, setting: Setting, seed: int, device: torch.device) -> None:
        self.spec, self.offered = spec, {"seed": seed, "device": device}

    @abstractmethod
    def run(self, role: Role, stage: Stage, so_far: Any) -> Outputs:
        """What one stage adds to the outputs of those before it."""

    @property
    def has_answers(self) -> bool:
        """Whether there is anything to score against."""
        return True

    @abstractmethod
    def score(self, outputs: Any) -> Scored:
        """Compare the last stage's outputs with the answers."""

    @abstractmethod
    def predictions(self, outputs: Any) -> Predictions:
        """Those outputs, as a user gets them."""


class NodeProblem(Problem):
    """Classify the nodes, some of which may be OOD."""

    outputs = NodeOutputs

    def __init__(self, spec: Benchmark, setting: Setting, seed: int, device: torch.device) -> None:
        super().__init__(spec, setting, seed, device)
        self.data = setting.load(spec, seed)

    def run(self, role: Role, stage: Stage, so_far: NodeOutputs) -> NodeOutputs:
        view = without_answers(self.data)
        if so_far.edge_weight is not None:
            view.edge_weight = so_far.edge_weight
        if stage.is_users:  # it gets a copy, with ordinary dense features
            view = view.clone()
            view.x = view.x.to_dense()
        match role:
            case Role.STRUCTURE:
                return self._weigh(stage, view)
            case Role.MODEL:
                return self._train(stage, view)
            case Role.CALIBRATOR:
                return self._calibrate(stage, view, required(so_far.logits).clone())
            case Role.DETECTOR:
                return self._detect(stage, view, so_far)

    def _weigh(self, stage: Stage, view: Data) -> NodeOutputs:
        if isinstance(stage.call, type):
            weight = stage(**self.offered).fit(view).edge_weight_
        else:
            told = [self.data.ood_mask] if stage.told_ood else []
            weight = stage(view, *told, **self.offered)
        return NodeOutputs(edge_weight=as_tensor(weight).float().cpu())

    def _train(self, stage: Stage, view: Data) -> NodeOutputs:
        """A model returns logits, or a result whose fields are among those of `NodeOutputs`."""
        result = stage(view, **self.offered)
        named = isinstance(result, ModelStates | ScoredLogits | ReweightedLogits)
        fields = result._asdict() if named else {"logits": result}
        outputs = NodeOutputs(**{k: as_tensor(v).cpu() for k, v in fields.items() if v is not None})
        require_no_softmax(required(outputs.logits), "The model")
        return outputs

    def _calibrate(self, stage: Stage, view: Data, logits: Tensor) -> NodeOutputs:
        calibrator: Any = stage(**self.offered)
        with warnings.catch_warnings():  # some settings declare biased labels random on purpose
            warnings.filterwarnings("ignore", "The labels do not look like a random sample")
            if isinstance(calibrator, Calibrator):
                probs = calibrator.fit_predict_proba(logits, view)
            else:
                calibrator.fit(logits, view)
                probs = calibrator.predict_proba(logits, view)
        return NodeOutputs(probs=as_tensor(probs).cpu(), share=_estimated_share(calibrator))

    def _detect(self, stage: Stage, view: Data, so_far: NodeOutputs) -> NodeOutputs:
        graph = Graph(view, torch.device("cpu"))
        score = stage(so_far.states(), graph)
        share = best_bin_share(score[graph.val], score[graph.y < 0])
        return NodeOutputs(ood_score=score, share=torch.tensor([share, *NO_INTERVAL]))

    @property
    def has_answers(self) -> bool:
        return bool((self.data.test_mask & ~self.data.ood_mask).any())

    def score(self, outputs: NodeOutputs) -> Scored:
        if not self.has_answers:
            raise ValueError(
                "No test node has a label, so there is nothing to score. For predictions alone, "
                "call gcso.run with return_predictions=True."
            )
        scores, figures = scoring.score_nodes(self.data, outputs)
        return Scored(scores, figures | {"counts": self._counts()})

    def _counts(self) -> dict[str, int]:
        """The paper's Table 2: the graph as published, then its split."""
        data = self.data
        published = self.spec.raw() if self.spec.own is None else self.spec.own
        return {
            "nodes": published.x.shape[0],
            "edges": published.edge_index.shape[1],
            "features": published.x.shape[1],
            "kept": len(data.y),
            "train": int(data.train_mask.sum()),
            "val": int(data.val_mask.sum()),
            "test": int(data.test_mask.sum()),
            "ood_test": int((data.test_mask & data.ood_mask).sum()),
        }

    def predictions(self, outputs: NodeOutputs) -> NodePredictions:
        return NodePredictions(
            outputs.probabilities(),
            required(outputs.logits),
            scoring.ood_score(self.data, outputs),
            self.data.edge_index,
            outputs.edge_weight,
        )


def _estimated_share(calibrator: object) -> Tensor | None:
    if not isinstance(calibrator, EstimatesShare):
        return None
    ends = calibrator.ood_share_interval_ if isinstance(calibrator, BoundsShare) else NO_INTERVAL
    return torch.tensor([calibrator.ood_share_, *ends])


class LinkProblem(Problem):
    """Tell held-out edges from pairs that are not edges."""

    outputs = LinkOutputs

    def __init__(self, spec: Benchmark, setting: Setting, seed: int, device: torch.device) -> None:
        super().__init__(spec, setting, seed, device)
        data = load_dataset(spec, normalise=False, sparse=True) if spec.own is None else spec.own
        self.train, self.val, self.test = split_links(data, seed=seed)
        self.rare = None
        # It needs enough non-links, and two node types would leave fewer than this counts.
        if "node_type" not in data and data.num_nodes**2 > RARE * data.num_edges:
            self.rare = split_links(data, seed=seed, test_negatives=RARE)[2]

    def run(self, role: Role, stage: Stage, so_far: LinkOutputs) -> LinkOutputs:
        return self._train(stage) if role is Role.MODEL else self._calibrate(stage, so_far)

    def _train(self, stage: Stage) -> LinkOutputs:
        model = stage(**self.offered).fit(self.train, self.val)

        def logits(part: Data | None) -> Tensor | None:
            return None if part is None else model.anchor_logits(_unlabelled(part))

        # Only calibrators are scored on the rare set, and they all follow the vanilla model.
        rare = self.rare if stage.settings["variant"] == "vanilla" else None
        return LinkOutputs(logits(self.val), logits(self.test), logits(rare))

    def _calibrate(self, stage: Stage, so_far: LinkOutputs) -> LinkOutputs:
        calibrator = stage().fit(_mean(so_far.val), self.val)

        def probs(logits: Tensor | None, part: Data | None, rate: float | None = None) -> Any:
            if part is None:
                return None
            return calibrator.predict_proba(_mean(logits), _unlabelled(part), rate)

        return LinkOutputs(
            val_probs=probs(so_far.val, self.val),
            test_probs=probs(so_far.test, self.test),
            rare_probs=probs(so_far.rare, self.rare, 1 / (1 + RARE)),
        )

    def score(self, outputs: LinkOutputs) -> Scored:
        p, spread, _, y = self.predictions(outputs)
        scores, wrong = scoring.score_links(p, y), (p > 0.5) != y.bool()
        scores["doubt_auroc"] = metrics.auroc(-(p - 0.5).abs(), wrong)
        if outputs.rare_probs is not None:
            scores["rare_ratio"] = float(outputs.rare_probs.double().mean()) * (1 + RARE)
        if spread is not None:
            rescaled, _ = summarise(required(outputs.test), rescale=True)
            scores["rescaled_ece"] = metrics.binary_ece(rescaled, y)
            scores["rescaled_ece_floor"] = metrics.noise_floor(rescaled)
            scores["spread_auroc"] = metrics.auroc(spread, wrong) if spread.any() else None
        p_val, _ = _forecast(outputs.val, outputs.val_probs)
        val = scoring.score_links(p_val, self.val.edge_label)
        return Scored({"val": val, "test": scores}, {"reliability": scoring.diagram(p, y)})

    def predictions(self, outputs: LinkOutputs) -> LinkPredictions:
        p, spread = _forecast(outputs.test, outputs.test_probs)
        return LinkPredictions(p, spread, self.test.edge_label_index, self.test.edge_label)


def _forecast(logits: Tensor | None, calibrated: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """P(link) from the calibrator; or, with its spread, from the model's anchors."""
    return summarise(required(logits)) if calibrated is None else (calibrated, None)


def _mean(anchor_logits: Tensor | None) -> Tensor | None:
    return None if anchor_logits is None else mean_logit(anchor_logits)


def _unlabelled(part: Data) -> Data:
    part = copy.copy(part)
    del part.edge_label
    return part


PROBLEMS: dict[str, type[Problem]] = {"node": NodeProblem, "link": LinkProblem}
