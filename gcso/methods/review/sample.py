"""Which answers count as a random sample, and what such a sample says about a share."""

import hashlib
from typing import NamedTuple

import torch
from scipy.special import betaincinv
from torch import Tensor

NO_ANSWER = -1
TAIL = 0.05  # at each end of a 90% interval


class Interval(NamedTuple):
    low: float
    high: float

    def clip(self, value: float) -> float:
        return min(max(value, self.low), self.high)


def drawing_seed(seed: int, labelled: bytes) -> int:
    """A seed that also depends on which nodes are labelled.

    A user may move some reviewed nodes, such as the model's mistakes, to the training labels. The
    rest of that draw is then no random sample, so other labels must give another draw.
    """
    return int.from_bytes(hashlib.blake2s(b"%d %b" % (seed, labelled), digest_size=7).digest())


def sample_size(reached: Tensor) -> int:
    """How many of the drawn nodes form the sample, given which the reviewer wrote anything for.

    A reviewer may stop part of the way, and any first part of a random order is a random sample.
    But a node that was passed over may have been a hard one, so it must stay in the sample. The
    sample therefore ends where the answers most outnumber the blanks. A stray answer far down
    the list does not turn all the blanks before it into skipped nodes.
    """
    lead = torch.where(reached, 1, -1).cumsum(0)
    if not len(lead) or lead.max() <= 0:
        return 0
    return int((lead == lead.max()).nonzero().max()) + 1


def share_interval(hits: int, skipped: int, drawn: int, population: int) -> Interval:
    """The exact 90% interval (Clopper and Pearson, 1934) of a share, from a random sample.

    Args:
        hits: The drawn nodes that are known to count toward the share.
        skipped: Those with no answer. They count as misses at one end, and as hits at the other.
        drawn: The size of the sample, skipped nodes included.
        population: The number of nodes that it was drawn from, itself included.
    """
    if not drawn:
        return Interval(0.0, 1.0)
    most = hits + skipped
    low = betaincinv(hits, drawn - hits + 1, TAIL) if hits else 0.0
    high = betaincinv(most + 1, drawn - most, 1 - TAIL) if most < drawn else 1.0
    # The share is also no lower than if no other node were a hit, and no higher than if all were.
    possible = Interval(hits / population, (most + population - drawn) / population)
    return Interval(possible.clip(float(low)), possible.clip(float(high)))
