"""What the baselines return beside their logits."""

from typing import NamedTuple

from torch import Tensor


class ScoredLogits(NamedTuple):
    logits: Tensor  # (nodes, K)
    ood_score: Tensor  # (nodes,), higher for nodes that seem to be of no known class


class ReweightedLogits(NamedTuple):
    edge_weight: Tensor  # (edges,), under which the logits were computed
    logits: Tensor  # (nodes, K)
