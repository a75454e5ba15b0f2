"""Calibrators for the logits of any link model: Platt scaling, alone or with pair evidence."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.base import as_logits
from gcso.methods.checks import as_tensor
from gcso.methods.links.evidence import pair_evidence
from gcso.methods.links.pairs import LinkGraph
from gcso.methods.storage import Estimator

Columns = dict[str, Tensor]


@dataclass(eq=False, kw_only=True)
class PlattScaling(Estimator):
    """p = σ(a z + b), fitted on held-out pairs (Platt, 1999).

    The ranking of pairs is kept, provided that the model beats chance. It applies to a changed
    graph. `input` declares the model's outputs to be "logits", "log_probs" or "probs".

    Attributes:
        prevalence_: The share of true links among the fitted pairs.
    """

    changes_predictions: ClassVar[bool] = True
    applies_to_changed_graph: ClassVar[bool] = True

    input: str = "logits"

    def fit(self, logits: Any, data: Any) -> Self:
        """`data` has `edge_label_index` and `edge_label`; `logits` has one value per pair."""
        graph = LinkGraph(data, torch.device("cpu"))
        graph.require_held_out()
        floor = 0.0 if logits is None else as_logits(logits, self.input)[1]
        self._fit(self._columns(logits, graph, floor), graph.labels)
        self.floor_ = floor
        self.prevalence_ = float(graph.labels.double().mean())
        return self

    def predict_proba(self, logits: Any, data: Any, prevalence: float | None = None) -> Tensor:
        """P(link) for each pair in `data.edge_label_index`, whose labels are not read.

        Probabilities hold only where links are as common as they were in `fit`. For another
        list, state its share of true links as `prevalence`: 1/101 for one link per 100 others.
        """
        self._require_fitted()
        if prevalence is not None and not 0 < prevalence < 1:
            raise ValueError(f"prevalence must be a share between 0 and 1, not {prevalence}.")
        graph = LinkGraph(data, torch.device("cpu"))
        if not graph.pairs.numel():
            return torch.empty(0)
        columns = self._columns(logits, graph, self.floor_)
        if differing := {"bias", *columns} ^ self.weights_.keys():
            what = "logits" if "logit" in differing else "node features"
            raise ValueError(f"Pass {what} to both fit and predict_proba, or to neither.")
        shift = _logit(prevalence or self.prevalence_) - _logit(self.prevalence_)
        like = torch.empty(0) if logits is None else as_tensor(logits)
        probs = (self._score(columns) + shift).sigmoid()
        return probs.to(like.device, torch.promote_types(like.dtype, torch.float32))

    def _columns(self, logits: Any, graph: LinkGraph, floor: float) -> Columns:
        z = as_logits(logits, self.input, floor)[0].cpu()
        if z.shape != (graph.pairs.shape[1], 2):
            raise ValueError(
                f"Expected one output for each of the {graph.pairs.shape[1]} pairs in "
                f"edge_label_index, not shape {tuple(as_tensor(logits).shape)}."
            )
        return {"logit": z[:, 1] - z[:, 0]}

    def _fit(self, columns: Columns, labels: Tensor) -> None:
        # Platt's targets keep the slope finite when the pairs are separable.
        links, others = int(labels.sum()), int((~labels).sum())
        target = torch.where(labels, (links + 1) / (links + 2), 1 / (others + 2))
        self.weights_ = _regress(columns, target, penalty=1e-6)

    def _score(self, columns: Columns) -> Tensor:
        return _combine(self.weights_, columns)


@dataclass(eq=False, kw_only=True)
class LinkCalibrator(PlattScaling):
    """A logistic regression on the model's logit and on evidence about each pair.

    The evidence is short walks, degrees and, if there are features, their similarity, all from
    the message graph. With `logits=None` it is used alone. The ranking of pairs changes. It
    applies to a changed graph. `weights_` has each column's weight, by name.
    """

    def _columns(self, logits: Any, graph: LinkGraph, floor: float) -> Columns:
        return ({} if logits is None else super()._columns(logits, graph, floor)) | pair_evidence(
            graph
        )

    def _fit(self, columns: Columns, labels: Tensor) -> None:
        self.weights_ = _regress(columns, labels, penalty=1.0)
        self.tails_ = _regress(self._tails(columns), labels, penalty=1.0)

    def _score(self, columns: Columns) -> Tensor:
        return _combine(self.tails_, self._tails(columns))

    def _tails(self, columns: Columns) -> Columns:
        """Each tail gets its own slope: where links are rare, the upper one decides everything."""
        score = _combine(self.weights_, columns)
        return {"upper": F.softplus(score), "lower": F.softplus(-score)}


def _regress(columns: Columns, target: Tensor, penalty: float) -> dict[str, float]:
    """A ridge logistic regression on standardised columns: each column's weight, and "bias"."""
    from sklearn.linear_model import LogisticRegression

    table, target = torch.stack(list(columns.values()), 1).double(), target.double()
    spread, mean = torch.std_mean(table, 0, correction=0)
    scale = spread.reciprocal().where(spread > 1e-9, 0)
    # Each pair enters as a link and as a non-link, weighted by its target.
    model = LogisticRegression(C=1 / penalty, solver="newton-cholesky", tol=1e-8).fit(
        ((table - mean) * scale).repeat(2, 1).numpy(),
        [1] * len(table) + [0] * len(table),
        torch.cat([target, 1 - target]).numpy(),
    )
    weights = torch.from_numpy(model.coef_[0]) * scale
    bias = float(model.intercept_[0] - mean @ weights)
    return dict(zip(columns, weights.tolist(), strict=True)) | {"bias": bias}


def _combine(weights: dict[str, float], columns: Columns) -> Tensor:
    terms = [weights[name] * column.double() for name, column in columns.items()]
    return torch.stack(terms).sum(0) + weights["bias"]


def _logit(p: float) -> float:
    return math.log(p / (1 - p))
