"""Calibrators for the logits of any link model: Platt scaling, alone or with pair evidence."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from gcso.methods.calibrators.base import as_logits
from gcso.methods.checks import as_tensor
from gcso.methods.links.evidence import PairEvidence
from gcso.methods.links.extra_pairs import Sample, with_random_pairs
from gcso.methods.links.outliers import believed_range
from gcso.methods.links.pairs import LinkGraph
from gcso.methods.links.prevalence import log_odds
from gcso.methods.links.regression import (
    Columns,
    RisingCurve,
    logistic_regression,
    ranking_weights,
    weighted_sum,
)
from gcso.methods.runtime import predicting
from gcso.methods.storage import Estimator

PLATT_PENALTY = 1e-6  # next to none: Platt's soft targets keep the slope finite


@dataclass(eq=False, kw_only=True)
class PlattScaling(Estimator):
    """p = σ(a z + b), where z is a link model's logit, fitted on held-out pairs (Platt, 1999).

    The ranking of pairs is kept, provided that the model beats chance. It applies to a changed
    graph.

    Args:
        input: Declares the model's outputs to be "logits", "log_probs" or "probs".

    Attributes:
        weights_: a and b, as "logit" and "bias".
        prevalence_: The share of true links among the fitted pairs.

    Example:
        >>> calibrator = gcso.PlattScaling().fit(val_logits, val)
        >>> probs = calibrator.predict_proba(test_logits, test)  # (pairs,)
    """

    changes_predictions: ClassVar[bool] = True
    applies_to_changed_graph: ClassVar[bool] = True

    input: str = "logits"

    def fit(self, logits: Any, data: Any) -> Self:
        """Fit on pairs that the model was not trained on. Self-loops among them are left out.

        Args:
            logits: The model's output for each pair, of shape (pairs,).
            data: A graph with `edge_label_index` and `edge_label`, such as the validation part of
                `split_links` or of PyG's `RandomLinkSplit`.
        """
        with predicting():
            graph = LinkGraph(data, torch.device("cpu"))
            graph.require_held_out()
            floor = 0.0 if logits is None else as_logits(logits, self.input)[1]
            columns = self._logit_column(logits, graph, floor)
            self._fit({name: column[graph.proper] for name, column in columns.items()}, graph)
            self.floor_, self.from_format_1_ = floor, False
            self.prevalence_ = _prevalence(graph)
        return self

    def predict_proba(self, logits: Any, data: Any, prevalence: float | None = None) -> Tensor:
        """P(link) for each pair, of shape (pairs,).

        Args:
            logits: The model's output for each pair, of shape (pairs,).
            data: A graph with the pairs in `edge_label_index`. No label is read.
            prevalence: The share of true links in this list, if it differs from that in `fit`:
                1/101 for one link per 100 others. The non-links must be like the fitted ones.
        """
        self._require_fitted()
        require_share(prevalence=prevalence)
        with predicting():
            graph = LinkGraph(data, torch.device("cpu"), assume_directed=self.from_format_1_)
            if not graph.pairs.numel():
                return torch.empty(0)
            fitted = self._log_odds(self._logit_column(logits, graph, self.floor_), graph)
            shift = log_odds(prevalence or self.prevalence_) - log_odds(self.prevalence_)
            like = torch.empty(0) if logits is None else as_tensor(logits)
            dtype = torch.promote_types(like.dtype, torch.float32)
            return (fitted + shift).sigmoid().to(like.device, dtype)

    def _logit_column(self, logits: Any, graph: LinkGraph, floor: float) -> Columns:
        z = as_logits(logits, self.input, floor)[0].cpu()
        if z.shape != (graph.pairs.shape[1], 2):
            raise ValueError(
                f"Expected one output for each of the {graph.pairs.shape[1]} pairs in "
                f"edge_label_index, not shape {tuple(as_tensor(logits).shape)}."
            )
        return {"logit": z[:, 1] - z[:, 0]}

    def _fit(self, logit: Columns, graph: LinkGraph) -> None:
        links, others = graph.links.shape[1], graph.non_links.shape[1]
        # Platt's soft targets stand in for 1 and 0. They follow from Laplace's rule.
        for_link, for_other = (links + 1) / (links + 2), 1 / (others + 2)
        target = torch.where(graph.labels[graph.proper], for_link, for_other)
        self.weights_ = logistic_regression(logit, target, PLATT_PENALTY)

    def _log_odds(self, logit: Columns, graph: LinkGraph) -> Tensor:
        return weighted_sum(self.weights_, logit)

    def _migrate(self, version: int) -> None:
        if version == 1:  # such a calibrator was fitted on one-way edges as they were given
            self.from_format_1_ = True


@dataclass(eq=False, kw_only=True)
class LinkCalibrator(PlattScaling):
    """p = σ(g(w · e + b)), where e is the model's logit and some evidence about the pair.

    The evidence is short walks, degrees and, if there are features, their similarity, all from the
    message graph. With `logits=None` it is used alone. The rising curve g gives the highest scores
    a slope of their own. To fit it, validation non-links that look like random pairs are joined by
    many more. The logit is clipped, so that a model's rare, large errors do not lead the list. The
    ranking of pairs changes. It applies to a changed graph.

    Args:
        input: Declares the model's outputs to be "logits", "log_probs" or "probs".

    Attributes:
        weights_: w by the name of each column, and b as "bias".
        tails_: The curve g.
        logit_range_: The floor and the ceiling to which logits are clipped, or None.
        prevalence_: The share of true links among the given pairs.

    Example:
        >>> calibrator = gcso.LinkCalibrator().fit(val_logits, val)
        >>> probs = calibrator.predict_proba(test_logits, test, prevalence=1 / 101)  # (pairs,)
    """

    def _logit_column(self, logits: Any, graph: LinkGraph, floor: float) -> Columns:
        return {} if logits is None else super()._logit_column(logits, graph, floor)

    def _fit(self, logit: Columns, graph: LinkGraph) -> None:
        evidence = PairEvidence(graph)
        given = Sample(logit | evidence(graph.pairs[:, graph.proper]), graph.labels[graph.proper])
        sample = with_random_pairs(given, evidence)
        self.logit_range_ = believed_range(logit["logit"], given.labels) if logit else None
        columns = self._clipped(sample.columns)
        self.weights_ = ranking_weights(columns, sample.labels)

        score, labelled = weighted_sum(self.weights_, columns), int(sample.labels.sum())
        links = labelled + sample.hidden_links
        curve = RisingCurve.fit(score, sample.labels, labelled_share=labelled / links)
        # The random pairs made links rarer, so the curve is moved back to the given pairs' share.
        self.tails_ = curve.shifted(log_odds(_prevalence(graph)) - log_odds(links / len(score)))

    def _log_odds(self, logit: Columns, graph: LinkGraph) -> Tensor:
        columns = logit | PairEvidence(graph)(graph.pairs)
        if differing := {"bias", *columns} ^ self.weights_.keys():
            what = "logits" if "logit" in differing else "node features"
            raise ValueError(f"Pass {what} to both fit and predict_proba, or to neither.")
        return self.tails_(weighted_sum(self.weights_, self._clipped(columns)))

    def _clipped(self, columns: Columns) -> Columns:
        if self.logit_range_ is None:
            return columns
        return columns | {"logit": columns["logit"].clamp(*self.logit_range_)}

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version == 1:  # its curve was upper · softplus(s) + lower · softplus(−s) + bias
            old: Any = self.tails_
            slopes = torch.tensor([-old["lower"], old["upper"]], dtype=torch.float64, device="cpu")
            self.tails_ = RisingCurve(slopes.new_zeros(1), slopes, old["bias"], sharpness=1.0)
            self.logit_range_ = None


def require_share(**settings: float | None) -> None:
    """Raise unless each setting is None, or lies strictly between 0 and 1."""
    for name, value in settings.items():
        if value is not None and not 0 < value < 1:
            raise ValueError(f"{name} must be a share between 0 and 1, not {value}.")


def _prevalence(graph: LinkGraph) -> float:
    return float(graph.labels[graph.proper].double().mean())
