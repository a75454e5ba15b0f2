"""Accepting predictions with a bound on their error: conformal selection (Jin and Candès, 2023).

Nodes are ranked by a confidence c that did not see the answers of the n nodes in a random sample.
Each of the m other nodes gets the p-value

    p_j = (1 + #{i in the sample: i is wrong, and c_i ≥ c_j}) / (n + 1).

Benjamini and Hochberg's rule then accepts the k most confident nodes, for the largest k with
p_(k) ≤ α k / m. The expected share of errors among them is at most α. This needs no assumption
about the model, the graph or the training labels.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gcso.methods.review.sample import Interval

# The labels that a bound would take are counted for this part of what the estimate accepts. For
# all of it, there would be no margin for chance, and no number of labels would do.
MOST = 0.75


@dataclass(frozen=True, eq=False)
class Acceptance:
    """What can be accepted at one error rate. `str` says it in words.

    Attributes:
        max_error: The target.
        accepted: (nodes,) booleans. None is true without a random sample.
        open_nodes: The number of nodes that have no label or answer, and were not drawn.
        sample_size: The number of randomly drawn nodes that the bound rests on.
        error_interval: A 90% interval for the real error among the accepted nodes, from the drawn
            nodes that are as confident. It is approximate, as they also set the threshold.
        estimate: The number of nodes that the probabilities alone would accept. It is unchecked.
        labels_needed: About how large a sample would certify most of those, if the probabilities
            are right. It is None if the estimate is 0.
    """

    max_error: float
    accepted: Tensor
    open_nodes: int
    sample_size: int
    error_interval: Interval
    estimate: int
    labels_needed: int | None

    def __str__(self) -> str:
        target, count = f"{100 * self.max_error:g}%", int(self.accepted.sum())
        if count:
            low, high = self.error_interval
            return (
                f"{count:,} of {self.open_nodes:,} predictions are accepted. At most {target} of "
                f"them are expected to be wrong, going by {self.sample_size:,} nodes drawn at "
                f"random. The real error is probably between {low:.1%} and {high:.1%}."
            )
        if not self.open_nodes:
            return "Every node has a label or was reviewed, so no prediction is left to accept."
        why = (
            f"{self.sample_size:,} reviewed nodes cannot show an error of {target} or less"
            if self.sample_size
            else "no random sample has been reviewed"
        )
        return f"Nothing is accepted, because {why}. {self._outlook(target)}"

    def _outlook(self, target: str) -> str:
        if self.labels_needed is None:
            return "By the probabilities, too, no prediction is that sure. Allow a higher error."
        estimate = (
            f"An unchecked estimate is that {self.estimate:,} of {self.open_nodes:,} predictions "
            f"could be accepted at {target} error."
        )
        if self.labels_needed <= self.sample_size:
            return f"{estimate} The sample does not bear that out. Review more, or allow more."
        if self.labels_needed >= self.estimate:
            return f"{estimate} A bound would take more labels than checking those by hand."
        return f"{estimate} A bound on most of them would take about {self.labels_needed:,} labels."


def least_accepted_confidence(
    sample: Tensor, wrong: Tensor, others: Tensor, undecided: Tensor, max_error: float
) -> float:
    """The confidence from which nodes are accepted; infinity if none is.

    Args:
        sample: The confidences of the random sample.
        wrong: Which of its predictions are wrong.
        others: The confidences of all the nodes that were not drawn.
        undecided: Which of those have no answer, and so can be accepted. A user may have answered
            the easiest, so all the errors are charged to these.
        max_error: α.
    """
    ranked, of_errors = others[undecided].sort(descending=True).values, sample[wrong].sort().values
    errors_above = len(of_errors) - torch.searchsorted(of_errors, ranked)
    p_values = (1 + errors_above.double()) / (len(sample) + 1)
    ranks = torch.arange(1, len(ranked) + 1, dtype=torch.float64)
    passing = ranked[p_values <= max_error * ranks / len(others)]
    return float(passing[-1]) if len(passing) else math.inf


def expected_errors(confidence: Tensor) -> Tensor:
    """Entry k − 1 is the error among the k most confident nodes, if the confidences are right."""
    errors = 1 - confidence.double().sort(descending=True).values
    return errors.cumsum(0) / torch.arange(1, len(errors) + 1)


def outlook(confidence: Tensor, max_error: float) -> tuple[int, int | None]:
    """The nodes that the confidences alone would accept, and the sample that certifies most.

    A share f of the nodes, with error e, is accepted once (1 + n f e) / (n + 1) ≤ α f.
    """
    errors = expected_errors(confidence)
    estimate = int((errors < max_error).sum())
    if not estimate:
        return 0, None
    count = math.ceil(MOST * estimate)
    share, error = count / len(errors), float(errors[count - 1])
    return estimate, math.ceil((1 - max_error * share) / (share * (max_error - error)))
