"""How far a model's logit is believed.

If a model's errors have heavy tails, its highest logits are errors: non-links are so many that
their outliers outnumber the links. A few hundred validation pairs cannot rule that out, so a logit
is never believed beyond a range that many of those pairs reach.
"""

import numpy as np
from torch import Tensor

# This share of the links reach the ceiling, and so outnumber the outliers there. With a tenth, rare
# errors still led the list on the development graphs.
AT_CEILING = 0.3
LOW_SHARE = 0.1  # of the non-links lie below the bulk; a low outlier can only tilt the fit
# The floor lies below the bulk of the logits by this share of its width, since the pairs to score
# may reach lower than the labelled ones.
MARGIN = 0.5


def believed_range(logits: Tensor, labels: Tensor, headroom: bool = False) -> tuple[float, float]:
    """The floor and the ceiling of the logit. With `headroom`, the ceiling has a margin too."""
    links, non_links = logits[labels].double().numpy(), logits[~labels].double().numpy()
    low, high = -_ceiling(-non_links, -links, LOW_SHARE), _ceiling(links, non_links, AT_CEILING)
    margin = MARGIN * (high - low)
    return low - margin, high + margin * headroom


def _ceiling(own: np.ndarray, others: np.ndarray, share: float) -> float:
    """What that share of one class reach, among those of it that outscore most of the other.

    The rest are left out, so that a score which is 0 for most pairs keeps its other values.
    """
    middle = np.median(others)
    above = own[own > middle]
    return float(np.quantile(above, 1 - share) if len(above) else middle)
