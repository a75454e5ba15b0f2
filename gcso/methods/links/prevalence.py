"""Moving log odds to a list in which links are more or less common."""

import math

import scipy.optimize
import torch
from torch import Tensor


def log_odds(share: float) -> float:
    return math.log(share / (1 - share))


def shift_to_total(
    log_odds: Tensor, links: float, guess: float = 0.0, weight: Tensor | None = None
) -> float:
    """The shift of these log odds under which their probabilities add up to about `links`.

    It solves Σ wᵢ σ(zᵢ + δ) − links = guess − δ, which gives the likeliest δ under a standard
    normal prior about the guess. So the total decides for a long list, and the guess for a few
    pairs. Each pair counts once, unless it has a `weight`.
    """
    counts = (torch.ones_like(log_odds) if weight is None else weight).double()

    def excess(shift: float) -> float:
        return float(counts @ (log_odds.double() + shift).sigmoid()) - links + shift - guess

    # The total lies between 0 and the number of pairs, which brackets the answer.
    lowest, highest = guess + links - float(counts.sum()) - 1, guess + links + 1
    return scipy.optimize.brentq(excess, lowest, highest, maxiter=500)
