"""More non-links for a calibrator to learn from, drawn from the graph itself.

Where links are rare, the top of a list is decided by the one non-link in thousands that looks like
a link. A validation set with a few hundred non-links holds none of those. If its non-links are
random pairs, then more random pairs can stand beside them.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gcso.methods.links.evidence import PairEvidence
from gcso.methods.links.negatives import NonEdges
from gcso.methods.links.outliers import believed_range
from gcso.methods.links.regression import Columns, ranking_weights, weighted_sum

ENOUGH_NON_LINKS = 50_000  # at 1:100, the top of a list then has dozens of them to fit
# Some random pairs are links that the graph lacks, such as the test links. They are taken to be
# this share of all links, as with the default split.
MISSING_SHARE = 0.1
SIGNIFICANCE = 1e-3  # of each test that the given non-links are unlike random pairs
HARD_SHARE = 0.01  # the random pairs that score highest count as hard
BLUR = 0.5  # residuals are blurred by this many s.d., so that their tail goes on past the largest


@dataclass
class Sample:
    """Pairs to fit on. `hidden_links` of those labelled 0 are expected to be links."""

    columns: Columns
    labels: Tensor
    hidden_links: float = 0.0


def with_random_pairs(given: Sample, evidence: PairEvidence) -> Sample:
    """The sample and many random pairs; or just the sample, if its non-links are not random."""
    graph, rng = evidence.graph, np.random.default_rng(0)
    non_edges = NonEdges(torch.cat([graph.edge_index, graph.pairs], 1), graph.node_type)
    count = min(ENOUGH_NON_LINKS - int((~given.labels).sum()), non_edges.count)
    if count <= 0:
        return given
    drawn = evidence(non_edges.distinct(count, rng))
    if not _look_alike(given, drawn):
        return given
    if "logit" in given.columns:
        drawn["logit"] = _likely_logits(given, drawn, rng)
    known_links = int((~graph.loops & graph.once).sum() + given.labels.sum())
    missing_links = known_links * MISSING_SHARE / (1 - MISSING_SHARE)
    return Sample(
        {name: torch.cat([column, drawn[name]]) for name, column in given.columns.items()},
        torch.cat([given.labels, given.labels.new_zeros(count)]),
        hidden_links=count * missing_links / (non_edges.count + missing_links),
    )


def _look_alike(given: Sample, drawn: Columns) -> bool:
    """Whether the given non-links score as the random pairs do, on the whole and at the top."""
    from scipy.stats import binom, ks_2samp

    evidence = {name: given.columns[name] for name in drawn}
    weights = ranking_weights(evidence, given.labels)
    given_scores = weighted_sum(weights, evidence)[~given.labels]
    random_scores = weighted_sum(weights, drawn)
    hard = int((given_scores > random_scores.quantile(1 - HARD_SHARE)).sum())
    chance_of_so_many_hard = binom.sf(hard - 1, len(given_scores), HARD_SHARE)
    chance_of_such_a_gap = ks_2samp(given_scores, random_scores, method="asymp").pvalue
    return bool(min(chance_of_so_many_hard, chance_of_such_a_gap) > SIGNIFICANCE)


def _likely_logits(given: Sample, drawn: Columns, rng: np.random.Generator) -> Tensor:
    """What the model might say of the drawn pairs, which it has not scored.

    The logit is regressed on the evidence and the label. Each drawn pair gets its fitted value as
    a non-link, plus the residual of a random given non-link.
    """
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def table(columns: Columns, labels: Tensor) -> np.ndarray:
        return torch.stack([*(columns[name] for name in drawn), labels], 1).double().numpy()

    count = len(next(iter(drawn.values())))
    known, logits = table(given.columns, given.labels), given.columns["logit"].double().numpy()
    # Unclipped, one outlier would spoil the fit. With no headroom, residuals would be too small.
    logits = logits.clip(*believed_range(given.columns["logit"], given.labels, headroom=True))
    model = make_pipeline(StandardScaler(), Ridge()).fit(known, logits)
    residuals = np.sort((logits - model.predict(known))[~given.labels.numpy()])
    blur = BLUR * residuals.std() * rng.standard_normal(count)
    noise = (rng.choice(residuals, count) + blur) / np.hypot(1, BLUR)  # of the same variance
    return torch.from_numpy(model.predict(table(drawn, torch.zeros(count))) + noise).float()
