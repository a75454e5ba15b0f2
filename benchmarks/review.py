"""How well the review loop and the groups work. These tables hold scores, not times."""

import copy
import itertools
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch
from mapie.risk_control import BinaryClassificationController
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics.cluster import contingency_matrix
from torch import Tensor

import gcso
from benchmarks.speed import Rows
from gcso.methods import metrics
from gcso.methods.review.sample import NO_ANSWER
from gcso.reproduction.data.benchmarks import BENCHMARKS, population, without_answers

DRAWS = 20
LABELLINGS = ("uniform", "hubs", "crawl", "direction", "domains")
TARGETS = (0.05, 0.1)
FLAGGED = 30
GROUP_GRAPHS, GROUP_SEEDS, HIDDEN_SHARE = ("cora", "citeseer", "cs", "photo", "computers"), 5, 0.4


def _redrawn(review: gcso.Review, order: Tensor) -> gcso.Review:
    """The review as it was before any answer, with another draw. That saves placing the nodes."""
    fresh = copy.copy(review)
    fresh.order_, fresh.asked_ = order, 0
    fresh.answers_ = torch.full_like(review.answers_, NO_ANSWER)
    fresh.told_ = torch.zeros_like(review.told_)
    return fresh


def _answer(review: gcso.Review, count: int, truth: Tensor) -> None:
    nodes = review.ask(count)
    review.tell(nodes, truth[nodes])


def _top(probs: Tensor, truth: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
    confidence, predicted = probs[nodes, :-1].max(1)
    return confidence, predicted == truth[nodes]


def _gain_from_flagged(review: gcso.Review, probs: Tensor, truth: Tensor) -> float:
    """The change in open Brier, on the nodes that have no answer either way."""
    rest = review.order_[review.asked_ :]
    flagged, rest = rest[probs[rest, -1].argsort(descending=True)].split(
        [FLAGGED, len(rest) - FLAGGED]
    )
    after = copy.copy(review).tell(flagged, truth[flagged]).predict_proba()
    briers = [metrics.binary_brier(*_top(p, truth, rest)) for p in (probs, after)]
    return briers[1] - briers[0]


def _learn_then_test(confidence: Tensor, right: Tensor, drawn: int, target: float) -> Tensor:
    """Which of the undrawn nodes MAPIE accepts, with its default bound at 90% confidence."""
    controller = BinaryClassificationController(
        lambda c: np.hstack([1 - c, c]), "precision", 1 - target
    )
    with warnings.catch_warnings(action="ignore"):  # that it found no threshold
        controller.calibrate(confidence[:drawn, None].numpy(), right[:drawn].long().numpy())
    threshold = controller.best_predict_param
    return confidence[drawn:] >= (2.0 if threshold is None else float(threshold))


def _acceptance(
    review: gcso.Review, baseline: gcso.Review, truth: Tensor, target: float
) -> dict[str, float]:
    drawn = review.asked_
    rest, (confidence, right) = review.order_[drawn:], _top(review.probs_, truth, review.order_)
    wrong, accepted = ~right[drawn:], review.accept(target)[rest]
    by_mapie = _learn_then_test(confidence, right, drawn, target)
    errors = wrong[confidence[drawn:].argsort(descending=True)].cumsum(0)
    within = (errors <= target * torch.arange(1, len(rest) + 1)).nonzero()
    scores = {
        "accepted": accepted.float().mean(),
        "error": wrong[accepted].sum() / accepted.sum().clamp(min=1),
        "possible": (within.max() + 1) / len(rest) if len(within) else 0,
        "temperature": baseline.accept(target)[rest].float().mean(),
        "mapie": by_mapie.float().mean(),
        "mapie error": wrong[by_mapie].sum() / by_mapie.sum().clamp(min=1),
    }
    return {f"{name} {target}": float(value) for name, value in scores.items()}


def _draws(name: str, labelling: str | None, unknown: bool) -> list[dict[str, Any]]:
    spec = BENCHMARKS[name]
    known = spec.id_classes if unknown else np.unique(spec.raw().y).tolist()
    data = gcso.load_dataset(name, 0, id_classes=known, labelling=labelling, sparse=True)
    truth, view = data.y.where(data.y >= 0, len(known)), without_answers(data)
    logits = gcso.train_gcn(view, device="cpu")
    ours, temperature = (
        gcso.Review.from_probabilities(c.fit_predict_proba(logits, view), view, len(known))
        for c in (gcso.OpenWorldCalibrator(), gcso.TemperatureScaling())
    )
    share = float((truth[ours.order_] == len(known)).float().mean())
    before = metrics.reliability(*_top(ours.probs_, truth, ours.order_)).error
    case = {"unknown": unknown, "labels": labelling or "years", "before": before}
    case["flagged first"] = _gain_from_flagged(ours, ours.probs_, truth)

    rows = []
    for draw in range(DRAWS):
        order = ours.order_[np.random.default_rng(draw).permutation(len(ours.order_))]
        review, baseline = _redrawn(ours, order), _redrawn(temperature, order)
        _answer(review, 100, truth)
        probs, (low, high) = review.predict_proba(), review.ood_share_interval_
        confidence, right = _top(probs, truth, order[100:])
        row = {
            "ece": metrics.reliability(confidence, right).error,
            "floor": metrics.noise_floor(confidence, draws=3),
            "covers": low <= share <= high,
            "flagged": _gain_from_flagged(review, probs, truth),
        }
        _answer(review, 100, truth)
        _answer(baseline, 200, truth)
        for target in TARGETS:
            row |= _acceptance(review, baseline, truth, target)
        rows.append(case | row)
    return rows


@cache
def _by_labelling(datasets: tuple[str, ...]) -> pd.DataFrame:
    cases = [*itertools.product(datasets, LABELLINGS), ("pubmed-years", None)]
    jobs = (joblib.delayed(_draws)(*case, unknown) for case in cases for unknown in (True, False))
    table = pd.DataFrame([row for rows in joblib.Parallel(-1)(jobs) for row in rows])
    table["case"] = table.labels + table.unknown.map({True: ", some unknown", False: ", none"})
    means = table.sort_values("unknown", ascending=False, kind="stable").groupby("case", sort=False)
    return 100 * pd.concat(
        [means.mean(numeric_only=True), table.mean(numeric_only=True).to_frame("**All**").T]
    )


def _table(datasets: list[str], columns: dict[str, str], digits: int = 1) -> Rows:
    yield ["Labels, and unknown classes", *columns.values()]
    for case, row in _by_labelling(tuple(datasets)).iterrows():
        yield [str(case), *(f"{row[c]:.{2 if 'flagged' in c else digits}f}" for c in columns)]


def correction(datasets: list[str]) -> Rows:
    return _table(
        datasets,
        {
            "before": "Open ECE before",
            "ece": "After 100",
            "floor": "Noise floor",
            "covers": "Interval covers",
            "flagged first": "Brier change: 30 flagged alone",
            "flagged": "After the 100",
        },
    )


def acceptance(datasets: list[str]) -> Rows:
    return _table(
        datasets,
        {
            "accepted 0.05": "At 5%: accepted",
            "error 0.05": "Error",
            "accepted 0.1": "At 10%: accepted",
            "error 0.1": "Error",
            "possible 0.1": "With all labels",
            "temperature 0.1": "Temperature's ranking",
            "mapie 0.1": "MAPIE",
            "mapie error 0.1": "Its error",
        },
    )


def matched_accuracy(found: Tensor, truth: Tensor) -> float:
    """After the best one-to-one matching of what was found to the true classes."""
    counts = contingency_matrix(truth, found)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / len(truth)


def _grouped(name: str, seed: int) -> list[float]:
    truth = torch.from_numpy(population(BENCHMARKS[name]).y)
    classes = np.random.default_rng(seed).permutation(int(truth.max()) + 1).tolist()
    hidden = round(HIDDEN_SHARE * len(classes))
    data = gcso.load_dataset(
        name, seed, id_classes=classes[hidden:], labelling="uniform", sparse=True
    )
    view, test = without_answers(data), data.test_mask
    probs = gcso.NodeClassifier(seed=seed, device="cpu").fit_predict_proba(view)
    groups, predicted = gcso.find_groups(probs, view), probs.argmax(1)
    points = gcso.Review.from_probabilities(probs, view, len(classes) - hidden).coordinates_

    def k_means(nodes: Tensor, count: int) -> Tensor:
        model = KMeans(min(count, int(nodes.sum())), n_init=10, random_state=0)
        return torch.from_numpy(model.fit_predict(points[nodes]) if nodes.any() else np.zeros(0))

    unknown, ours = groups >= 0, predicted + groups.clamp(min=0)
    told = predicted.masked_scatter(unknown, len(classes) + k_means(unknown, hidden).long())
    answers = ours[test], predicted[test], k_means(test, len(classes)), told[test]
    scores = [100 * matched_accuracy(found, truth[test]) for found in answers]
    return [hidden, int(groups.max()) + 1, *scores]


def groups() -> Iterator[list[str]]:
    yield [
        "Graph",
        "Hidden classes",
        "Groups found",
        "`find_groups`",
        "One group",
        "k-means on all nodes",
        "k-means on the unknown",
    ]
    jobs = itertools.product(GROUP_GRAPHS, range(GROUP_SEEDS))
    found = joblib.Parallel(-1)(joblib.delayed(_grouped)(*job) for job in jobs)
    means = np.reshape(found, (len(GROUP_GRAPHS), GROUP_SEEDS, -1)).mean(1)
    titles = [*(BENCHMARKS[name].title for name in GROUP_GRAPHS), "**Mean**"]
    for title, row in zip(titles, [*means, means.mean(0)], strict=True):
        yield [title, *(f"{value:.1f}" for value in row)]
