"""From a graph to the probabilities of its missing links, with no model of your own."""

import copy
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gcso.methods.checks import as_pairs, require_at_least
from gcso.methods.classifier import ModelInputs
from gcso.methods.links.calibrators import require_share
from gcso.methods.links.candidates import candidate_pairs, largest_in_each_group
from gcso.methods.links.eduq import EdgeDeltaUQ, mean_logit, summarise
from gcso.methods.links.evidence import PairEvidence
from gcso.methods.links.extra_pairs import ENOUGH_NON_LINKS, MISSING_SHARE
from gcso.methods.links.formats import is_hetero
from gcso.methods.links.negatives import NonEdges
from gcso.methods.links.pairs import LinkGraph, among
from gcso.methods.links.prevalence import shift_to_total
from gcso.methods.links.regression import Columns
from gcso.methods.links.rehearsal import CrossFit, MissingLinkOdds, Rehearsal, whole_graph_recall
from gcso.methods.links.splits import hold_out, undirected_edges
from gcso.methods.matrices import Sparse
from gcso.methods.runtime import Device, predicting, seeded
from gcso.methods.storage import Estimator

HIDDEN_SHARE = 0.1  # of the edges: enough to calibrate on, and few enough to leave the graph alike
FEWEST_EDGES = 100  # which gives ten hidden links
SHORT_LIST = 10  # partners that each way of searching brings for each node, at least
PATIENCE = 40  # epochs without a better validation score


class ScoredPairs(NamedTuple):
    """(2, pairs) pairs, with their (pairs,) log odds of being links and E-ΔUQ's spread."""

    pairs: Tensor
    log_odds: Tensor
    spread: Tensor

    @property
    def probability(self) -> Tensor:
        return self.log_odds.sigmoid()


@dataclass(eq=False, kw_only=True)
class LinkPredictor(Estimator):
    """Finds the links that an undirected graph lacks, and says how likely each one is.

    `fit` rehearses the search. It hides a tenth of the edges, trains E-ΔUQ on the rest, short-lists
    partners for each node, and calibrates the model's logit and the evidence of `LinkCalibrator` on
    whether a pair is a hidden link. A proposal's probability also depends on its rank among the
    partners of its two nodes. No step compares every pair of nodes.

    No graph shows how many of its links are missing, so that share is a setting. Probabilities
    assume that so many are missing, at random. Small ones grow in proportion to it.

    Features are scaled as in `NodeClassifier`, and a graph without any gets some from its
    structure. Predicting trains nothing, so a saved predictor scores a graph that has grown.

    Args:
        missing: The assumed share of all true links that are not in the graph.
        per_node: How many links `propose` gives for each node.
        epochs: The most epochs that E-ΔUQ trains for. Its logit is one of many clues, so it
            needs fewer than it does alone.
        seed: Fixes the hidden links and the model.
        device: Where E-ΔUQ runs: "auto", "cpu" or "cuda".

    Attributes:
        model_: The fitted `EdgeDeltaUQ`, which reads scaled features.
        hidden_links_: How many links the rehearsal hid.
        auroc_: The chance that a hidden link scores above a random pair that is not an edge.
        prevalence_: The assumed share of links among all the pairs that are not edges.
        check_: By band of probability, the rehearsal's short-listed `pairs`, the number of hidden
            links `expected` among them by fits on other pairs, and the number `found`.

    Example:
        >>> predictor = gcso.LinkPredictor(missing=0.1).fit(data)
        >>> proposed = predictor.propose(data)
        >>> proposed.pairs[:, :10], proposed.probability[:10]
    """

    missing: float = MISSING_SHARE
    per_node: int = 5
    epochs: int = 100
    seed: int = 0
    device: Device = "auto"

    def fit(self, data: Any) -> Self:
        """Train and calibrate on a graph.

        Args:
            data: A `Data` with `edge_index` and, if you have them, `x`, `edge_weight` and
                `node_type`. It takes at least 100 edges.
        """
        self.fit_propose(data)
        return self

    def fit_propose(self, data: Any) -> ScoredPairs:
        """`fit`, then `propose` on the same graph, without repeating their shared work.

        Args:
            data: As for `fit`.
        """
        require_share(missing=self.missing)
        require_at_least(1, per_node=self.per_node)
        with seeded(self.seed, torch.device("cpu")):
            graph = _read(data)
            edges = undirected_edges(graph)[0]
            non_edges = NonEdges(edges, graph.node_type).count
            _require_room(edges.shape[1], non_edges)
            missing_links = edges.shape[1] * self.missing / (1 - self.missing)
            parts = hold_out(graph, shares=[HIDDEN_SHARE], negatives=[1.0], seed=self.seed)
            train, val = map(_read, parts)
            inputs = ModelInputs.fit(train)
            model, rehearsal = self._rehearse(train, val, inputs, missing_links)
            recall = self._recall(train, val.links, model, int(rehearsal.check.found.sum()))
            odds, listed = self._add_up(
                _Scorer(graph, inputs, model), rehearsal.odds, missing_links, recall
            )
            self.inputs_, self.model_, self.odds_ = inputs, model, odds
            self.check_, self.auroc_ = rehearsal.check, rehearsal.auroc
            self.hidden_links_, self.per_node_ = val.links.shape[1], self.per_node
            self.prevalence_ = missing_links / (missing_links + non_edges)
            return _best(listed, self.per_node)

    def propose(self, data: Any) -> ScoredPairs:
        """Each node's likeliest missing links. A pair comes once, and the likeliest come first.

        Args:
            data: The graph that it was fitted on, or one that grew from it.
        """
        self._require_fitted()
        with predicting():
            scorer = self._scorer(data)
            pairs = scorer.short_list(self.per_node_)
            columns, spread = scorer(pairs)
            listed = ScoredPairs(pairs, self.odds_.of_short_list(pairs, columns), spread)
            return _best(listed, self.per_node_)

    def predict(self, data: Any, pairs: Any) -> ScoredPairs:
        """Score pairs that were chosen without knowing which of them are links.

        An edge gets probability 1. A node with itself, or two types that never link, gets 0.

        Args:
            data: The graph that it was fitted on, or one that grew from it.
            pairs: Node numbers, of shape (2, pairs).
        """
        self._require_fitted()
        with predicting():
            scorer = self._scorer(data)
            pairs = as_pairs(pairs, scorer.graph.num_nodes, "pairs").cpu()
            columns, spread = scorer(pairs)
            log_odds = self.odds_.any_pair(columns)
            log_odds[scorer.graph.has_edges(pairs)] = torch.inf
            log_odds[scorer.graph.rules_out(pairs)] = -torch.inf
            return ScoredPairs(pairs, log_odds, spread)

    def _scorer(self, data: Any) -> "_Scorer":
        model = copy.copy(self.model_).set_params(device=self.device)
        return _Scorer(_read(data), self.inputs_, model)

    def _rehearse(
        self, train: LinkGraph, val: LinkGraph, inputs: ModelInputs, missing_links: float
    ) -> tuple[EdgeDeltaUQ, Rehearsal]:
        """Train, then score the short list, the hidden links that it missed, and random others."""
        hidden, nodes = val.links, train.num_nodes
        model = EdgeDeltaUQ(
            epochs=self.epochs, patience=PATIENCE, seed=self.seed, device=self.device
        )
        scorer = _Scorer(train, inputs, model)
        model.fit(*(scorer.with_pairs(part.pairs, part.labels) for part in (train, val)))

        listed = scorer.short_list(self.per_node)
        missed = hidden[:, ~among(hidden, listed, nodes)]
        pairs, stands_for = _with_the_rest(train, torch.cat([listed, missed], 1), self.seed)
        hidden_share = hidden.shape[1] / (hidden.shape[1] + missing_links)
        every = CrossFit(scorer(pairs)[0], among(pairs, hidden, nodes), stands_for, hidden_share)
        return model, Rehearsal.of(every, listed)

    def _recall(self, train: LinkGraph, hidden: Tensor, model: EdgeDeltaUQ, found: int) -> float:
        """Search for the hidden links with still fewer edges, to learn what edges are worth."""
        thinner = _read(hold_out(train, shares=[HIDDEN_SHARE], negatives=[0], seed=self.seed)[0])
        inputs = ModelInputs.fit(thinner)  # the rehearsal's would remember the edges that it had
        listed = _Scorer(thinner, inputs, model).short_list(self.per_node)
        found_if_thinner = int(among(hidden, listed, train.num_nodes).sum())
        return whole_graph_recall(hidden.shape[1], found, found_if_thinner)

    def _add_up(
        self, scorer: "_Scorer", odds: MissingLinkOdds, missing_links: float, recall: float
    ) -> tuple[MissingLinkOdds, ScoredPairs]:
        """The odds for the whole graph, and its scored short list.

        With the hidden links back, every degree is higher, which moves all the scores. So they are
        shifted to add up: over all pairs to the missing links, and over the short list to its part.
        """
        listed = scorer.short_list(self.per_node)
        pairs, stands_for = _with_the_rest(scorer.graph, listed, self.seed)
        columns, spread = scorer(pairs)
        shift_of_any = shift_to_total(odds.any_pair(columns), missing_links, weight=stands_for)

        count = listed.shape[1]
        log_odds = odds.of_short_list(listed, {name: c[:count] for name, c in columns.items()})
        shift = shift_to_total(log_odds, recall * missing_links)
        odds = MissingLinkOdds(
            odds.any_pair.shifted(shift_of_any), odds.short_listed.shifted(shift)
        )
        return odds, ScoredPairs(listed, log_odds + shift, spread[:count])


class _Scorer:
    """A graph with scaled inputs. Calling it on pairs gives their columns, and their spread."""

    def __init__(self, graph: LinkGraph, inputs: ModelInputs, model: EdgeDeltaUQ) -> None:
        scaled = inputs.transform(graph)
        self.graph, self.model = graph, model
        self.fields = {
            "x": scaled.x.scipy() if isinstance(scaled.x, Sparse) else scaled.x.dense(),
            "edge_index": scaled.edge_index,
            "edge_weight": scaled.adjacency.values,
            "node_type": graph.node_type,
        }
        self.evidence = PairEvidence(_read(SimpleNamespace(**self.fields)))

    def with_pairs(self, pairs: Tensor, labels: Tensor | None = None) -> SimpleNamespace:
        return SimpleNamespace(**self.fields, edge_label_index=pairs, edge_label=labels)

    def __call__(self, pairs: Tensor) -> tuple[Columns, Tensor]:
        logits = self.model.anchor_logits(self.with_pairs(pairs))
        return {"logit": mean_logit(logits)} | self.evidence(pairs), summarise(logits)[1]

    def short_list(self, per_node: int) -> Tensor:
        return candidate_pairs(self.evidence, max(SHORT_LIST, per_node))


def _with_the_rest(graph: LinkGraph, pairs: Tensor, seed: int) -> tuple[Tensor, Tensor]:
    """These pairs, then a sample of the other non-edges; and how many pairs each stands for."""
    rest = NonEdges(torch.cat([graph.edge_index, pairs], 1), graph.node_type)
    count = min(rest.count, ENOUGH_NON_LINKS)
    drawn, share = rest.distinct(count, np.random.default_rng(seed)), rest.count / max(1, count)
    stands_for = torch.cat([torch.ones(pairs.shape[1]), torch.full((count,), share)])
    return torch.cat([pairs, drawn], 1), stands_for


def _best(scored: ScoredPairs, per_node: int) -> ScoredPairs:
    """The pairs that are among the best of either end, from the likeliest down."""
    ends, log_odds = scored.pairs.flatten().numpy(), scored.log_odds.repeat(2).numpy()
    is_best = torch.zeros(len(ends), dtype=torch.bool)
    is_best[largest_in_each_group(ends, log_odds, per_node)] = True
    best_of_either_end = is_best.view(scored.pairs.shape).any(0)
    order = scored.log_odds.argsort(descending=True, stable=True)
    chosen = order[best_of_either_end[order]]
    return ScoredPairs(*(part[..., chosen] for part in scored))


def _require_room(edges: int, non_edges: int) -> None:
    for count, what in ((edges, "edges"), (non_edges, "pairs that could link and do not")):
        if count < FEWEST_EDGES:
            raise ValueError(
                f"The graph has {count} {what}. It takes {FEWEST_EDGES} to hide some links and "
                "learn from the search for them."
            )


def _read(data: Any) -> LinkGraph:
    if is_hetero(data):
        raise ValueError("LinkPredictor numbers all nodes together. Pass data.to_homogeneous().")
    graph = LinkGraph(data, torch.device("cpu"))
    if graph.directed:
        raise ValueError(
            "LinkPredictor scores undirected links, but the graph is declared directed."
        )
    return graph
