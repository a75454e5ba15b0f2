"""The three ways to probabilities: proposing links, scoring pairs, and learning from labels."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from gcso.methods.links.calibrators import LinkCalibrator
from gcso.methods.links.pairs import pair_keys
from gcso.methods.links.predictor import LinkPredictor
from gcso.methods.links.prevalence import log_odds, shift_to_total
from gcso.methods.links.rehearsal import Check
from gcso.own_graph.links.inputs import SCORE_COLUMNS, Pairs, TypedGraph
from gcso.own_graph.links.labelled import FEWEST_LABELS, Sampling, calibrate_on_labels
from gcso.own_graph.links.words import percent


@dataclass
class Scores:
    """Probabilities, and what they rest on.

    Args:
        pairs: (2, rows) node numbers.
        probability: (rows,) that each is a link.
        spread: (rows,) E-ΔUQ's, or None if it was not trained.
        check: Forecasts against the labels, or against hidden links if there is no calibrator.
        assumptions: Sentences on what the probabilities assume.
        alarms: Sentences on why they may be wrong.
        predictor: The model, if one was trained.
        calibrator: The one that was fitted on labelled pairs, if any.
    """

    pairs: Tensor
    probability: Tensor
    spread: Tensor | None
    check: Check
    assumptions: list[str]
    alarms: list[str] = field(default_factory=list)
    predictor: LinkPredictor | None = None
    calibrator: LinkCalibrator | None = None


def propose(graph: TypedGraph, predictor: LinkPredictor, prevalence: float | None) -> Scores:
    """Each node's likeliest missing links, with the end of the first node type as the source."""
    pairs, odds, spread = predictor.fit_propose(graph.data)
    if prevalence is None:
        said = _assumes_missing(predictor)
    else:
        odds = odds + shift_to_total(odds, prevalence * len(odds))
        said = f"As you stated, {percent(prevalence)} of the proposals are taken to be true links."
    source_type, target_type = graph.view.node_type[pairs]
    pairs = torch.where(source_type > target_type, pairs.flip(0), pairs)
    return Scores(pairs, odds.sigmoid(), spread, predictor.check_, [said], predictor=predictor)


def score(
    graph: TypedGraph, pairs: Pairs, predictor: LinkPredictor, prevalence: float | None
) -> Scores:
    """The given pairs, in their order."""
    shortage = _shortage_of_labels(pairs, graph.view.num_nodes)
    if pairs.scores is not None and pairs.score_column:
        if shortage:
            pairs.table.fail(
                f"its {pairs.score_column} column cannot be calibrated. {shortage} Label more "
                "pairs, or take that column out to have a model trained here."
            )
        kind = SCORE_COLUMNS[pairs.score_column]
        return _from_labels(graph, pairs, pairs.scores, kind, prevalence, predictor.seed)

    _, odds, spread = predictor.fit(graph.data).predict(graph.data, pairs.nodes)
    if not shortage:
        scores = _from_labels(graph, pairs, odds, "logits", prevalence, predictor.seed)
        return replace(scores, spread=spread, predictor=predictor)
    alarms = [f"The labels were not used. {shortage}"] if (pairs.labels >= 0).any() else []
    if prevalence is None:
        said = [
            _assumes_missing(predictor),
            "They also assume that the pairs were chosen without knowing which are links. If not, "
            "as in a test set that is half links, state the share of links with --prevalence.",
        ]
    else:
        odds = odds + _shift_to(prevalence, predictor.prevalence_, odds[pairs.open])
        said = [_as_stated(prevalence)]
    return Scores(pairs.nodes, odds.sigmoid(), spread, predictor.check_, said, alarms, predictor)


def _from_labels(
    graph: TypedGraph, pairs: Pairs, scores: Tensor, kind: str, prevalence: float | None, seed: int
) -> Scores:
    labels = pairs.labels[pairs.open]
    calibrator, odds = calibrate_on_labels(
        graph.data, pairs.nodes[:, pairs.open], scores[pairs.open], labels, kind, seed
    )
    known, share = labels >= 0, calibrator.prevalence_
    check = Check.of(odds[known].sigmoid(), odds[known].sigmoid(), labels[known])
    sampling, alarms = Sampling.of(odds[known], labels[known].bool(), odds[~known]), []
    if prevalence is not None:
        odds, said = odds + _shift_to(prevalence, share, odds[~known]), _as_stated(prevalence)
    elif sampling.prevalence is not None:
        odds = odds + log_odds(sampling.prevalence) - log_odds(share)
        said = (
            f"The labelled pairs are not a random sample: {percent(share)} of them are links, but "
            f"the others score as if {percent(sampling.prevalence)} were. Probabilities assume "
            "that estimate, which is rough. If you know the share, state it with --prevalence."
        )
    else:
        said = (
            "Probabilities assume that the labelled pairs were chosen without knowing which are "
            f"links; {percent(share)} of them are. If they were not, state the share of links "
            "among the others with --prevalence."
        )
    if not sampling.alike and sampling.prevalence is None:
        alarms.append(
            "The labelled pairs are not a random sample, and differ from the others in more than "
            "their share of links. Probabilities may be far off for pairs unlike them. Label a "
            "random sample of the pairs."
        )
    probability = pairs.is_edge.double()
    probability[pairs.open] = odds.sigmoid()
    return Scores(pairs.nodes, probability, None, check, [said], alarms, calibrator=calibrator)


def _shortage_of_labels(pairs: Pairs, num_nodes: int) -> str | None:
    keys = pair_keys(pairs.nodes, num_nodes)
    links, others = (len(keys[pairs.open & (pairs.labels == k)].unique()) for k in (1, 0))
    if min(links, others) >= FEWEST_LABELS:
        return None
    said = (
        f"It takes {FEWEST_LABELS} labelled links that are not edges, and {FEWEST_LABELS} "
        f"non-links, but there are {links:,} and {others:,}."
    )
    if seen := int((pairs.is_edge & (pairs.labels == 1)).sum()):
        said += f" The table of edges holds {seen:,} of the labelled links: take held-out ones out."
    return said


def _shift_to(prevalence: float, fitted_at: float, odds: Tensor) -> float:
    """The usual change of log odds holds only for pairs like the fitted ones, so it is a guess."""
    guess = log_odds(prevalence) - log_odds(fitted_at)
    return shift_to_total(odds, prevalence * len(odds), guess)


def _as_stated(prevalence: float) -> str:
    return f"As you stated, {percent(prevalence)} of the pairs in question are taken to be links."


def _assumes_missing(predictor: LinkPredictor) -> str:
    return (
        f"Probabilities assume that {percent(predictor.missing)} of all true links are missing "
        "from the edges, at random. No graph shows that share: if it is twice as large, small "
        "probabilities about double. Set it with --missing."
    )
