"""The two tasks. A problem keeps the answers, and hands its stages only what they may see."""

import copy
import warnings
from typing import Any

import torch
from torch import Tensor

from gcso.methods import metrics
from gcso.methods.calibrators.base import Calibrator
from gcso.methods.checks import as_tensor, require_no_softmax
from gcso.methods.detectors import ModelStates, best_bin_share
from gcso.methods.graph import Graph
from gcso.methods.links.eduq import mean_logit, summarise
from gcso.methods.links.splits import split_links
from gcso.methods.pyg import Data
from gcso.reproduction.data.benchmarks import Benchmark, load_dataset, without_answers
from gcso.reproduction.experiments.scoring import Scores, diagram, score_links, score_nodes
from gcso.reproduction.experiments.settings import Setting
from gcso.reproduction.experiments.stages import Stage

Outputs = dict[str, Tensor]
RARE = 100  # non-links per link in the realistic test set


class NodeProblem:
    def __init__(self, spec: Benchmark, setting: Setting, seed: int, device: torch.device) -> None:
        self.data, self.offered = setting.load(spec, seed), {"seed": seed, "device": device}
        self.raw = spec.raw()

    def _view(self, stage: Stage, so_far: Outputs) -> Data:
        view = without_answers(self.data)
        view.edge_weight = so_far.get("edge_weight")
        if stage.version is None:  # a user's own code gets a copy, with ordinary dense features
            view = view.clone()
            view.x = view.x.to_dense()
        return view

    def structure(self, stage: Stage, so_far: Outputs) -> Outputs:
        view = self._view(stage, so_far)
        if isinstance(stage.call, type):
            return {"edge_weight": stage(**self.offered).fit(view).edge_weight_}
        told = [self.data.ood_mask] if stage.told_ood else []
        return {"edge_weight": as_tensor(stage(view, *told, **self.offered)).float().cpu()}

    def model(self, stage: Stage, so_far: Outputs) -> Outputs:
        out = stage(self._view(stage, so_far), **self.offered)
        named = out if isinstance(out, dict) else {"logits": out}
        outputs = {name: as_tensor(value).cpu() for name, value in named.items()}
        require_no_softmax(outputs["logits"], "The model")
        return outputs

    def calibrator(self, stage: Stage, so_far: Outputs) -> Outputs:
        view, logits = self._view(stage, so_far), so_far["logits"].clone()
        calibrator = stage(**self.offered)
        with warnings.catch_warnings():  # some settings declare biased labels random on purpose
            warnings.filterwarnings("ignore", "The labels do not look like a random sample")
            if isinstance(calibrator, Calibrator):
                probs = calibrator.fit_predict_proba(logits, view)
            else:
                calibrator.fit(logits, view)
                probs = calibrator.predict_proba(logits, view)
        out = {"probs": as_tensor(probs).cpu()}
        if hasattr(calibrator, "ood_share_"):
            interval = getattr(calibrator, "ood_share_interval_", (torch.nan, torch.nan))
            out["share"] = torch.tensor([calibrator.ood_share_, *interval])
        return out

    def detector(self, stage: Stage, so_far: Outputs) -> Outputs:
        graph = Graph(self._view(stage, so_far), torch.device("cpu"))
        score = stage(ModelStates(*(so_far[name] for name in ModelStates._fields)), graph)
        share = best_bin_share(score[graph.val], score[graph.y < 0])
        return {"ood_score": score, "share": torch.tensor([share, torch.nan, torch.nan])}

    def score(self, out: Outputs) -> tuple[dict[str, Scores], dict[str, Any]]:
        data, raw = self.data, self.raw
        scores, figures = score_nodes(data, {"probs": out["logits"].softmax(1)} | out)
        masks = data.train_mask, data.val_mask, data.test_mask, data.test_mask & data.ood_mask
        sizes = [raw.x.shape[0], raw.edge_index.shape[1], raw.x.shape[1], len(data.y)]
        names = "nodes", "edges", "features", "kept", "train", "val", "test", "ood_test"
        counts = dict(zip(names, sizes + [int(mask.sum()) for mask in masks], strict=True))
        return scores, figures | {"counts": counts}


class LinkProblem:
    def __init__(self, spec: Benchmark, setting: Setting, seed: int, device: torch.device) -> None:
        data = load_dataset(spec, normalise=False, sparse=True)
        self.train, self.val, self.test = split_links(data, seed=seed)
        self.offered = {"seed": seed, "device": device}
        self.unlabelled = {"val": _unlabelled(self.val), "test": _unlabelled(self.test)}
        if data.num_nodes**2 > RARE * data.num_edges:  # else there are too few non-links
            self.unlabelled["rare"] = _unlabelled(
                split_links(data, seed=seed, test_negatives=RARE)[2]
            )

    def model(self, stage: Stage, so_far: Outputs) -> Outputs:
        model = stage(**self.offered).fit(self.train, self.val)
        parts = self.unlabelled if model.variant == "vanilla" else ("val", "test")
        return {name: model.anchor_logits(self.unlabelled[name]) for name in parts}

    def calibrator(self, stage: Stage, so_far: Outputs) -> Outputs:
        logits = {name: mean_logit(value) for name, value in so_far.items()}
        calibrator = stage().fit(logits.get("val"), self.val)
        rates = {"rare": 1 / (1 + RARE)}
        return {
            f"{name} probs": calibrator.predict_proba(logits.get(name), part, rates.get(name))
            for name, part in self.unlabelled.items()
        }

    def score(self, out: Outputs) -> tuple[dict[str, Scores], dict[str, Any]]:
        calibrated, y = "test probs" in out, self.test.edge_label
        p_val, p = (
            out[f"{n} probs"] if calibrated else summarise(out[n])[0] for n in ("val", "test")
        )
        scores, wrong = score_links(p, y), (p > 0.5) != y.bool()
        scores["doubt_auroc"] = metrics.auroc(-(p - 0.5).abs(), wrong)
        if "rare probs" in out:
            scores["rare_ratio"] = float(out["rare probs"].double().mean()) * (1 + RARE)
        if not calibrated:
            rescaled, spread = summarise(out["test"], rescale=True)
            scores["rescaled_ece"] = metrics.binary_ece(rescaled, y)
            scores["rescaled_ece_floor"] = metrics.noise_floor(rescaled)
            scores["spread_auroc"] = metrics.auroc(spread, wrong) if spread.any() else None
        val = score_links(p_val, self.val.edge_label)
        return {"val": val, "test": scores}, {"reliability": diagram(p, y)}


def _unlabelled(part: Data) -> Data:
    part = copy.copy(part)
    del part.edge_label
    return part


PROBLEMS = {"node": NodeProblem, "link": LinkProblem}
