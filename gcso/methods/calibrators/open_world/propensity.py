"""How a node's degree changes its chance of being labelled. Busy nodes are often labelled first.

The chance is a logistic step in the degree. Given that class k has n_k labels, the likelihood of
a step c is  Π_labelled c_i / Π_k (Σ_j q_jk c_j)^n_k,  with q_jk = P(node j is of class k).
"""

import torch
from torch import Tensor

from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.graph import Graph

# The steps that are tried, in standard deviations of ln ln degree. Slopes run from a preference
# for quiet nodes, through none, to a hard threshold.
SLOPES = (-2, -1, -0.5, 0, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5, 8, 16)
MIDPOINTS = torch.linspace(-3, 2, 26, dtype=torch.float32, device="cpu")
LEAST_CHANCE = 0.005  # one label beyond a threshold must not rule that threshold out
COST_OF_A_STEP = 3.0  # in nats: what two free parameters gain by luck, one time in twenty


def label_propensity(probs: Tensor, graph: Graph, labels: Labels) -> Tensor:
    """Each node's chance of a label within its class, relative to the labelled nodes' mean."""
    degrees, level = graph.adjacency.pattern.counts.unique(return_inverse=True)
    scale = (degrees.float().log() + 0.5).log()  # degrees include the self-loop, so this is finite
    scale = (scale - scale[level].mean()) / (scale[level].std() + 1e-6)
    slope, midpoint = torch.cartesian_prod(torch.tensor(SLOPES), MIDPOINTS).T
    chance = LEAST_CHANCE + (slope[:, None] * (scale - midpoint[:, None])).sigmoid()

    nodes_by_class = torch.zeros(len(degrees), labels.num_classes).index_add_(0, level, probs)
    labelled = level[labels.nodes].bincount(minlength=len(degrees)).float()
    likelihood = log_likelihood(chance, labelled, nodes_by_class, labels.counts)
    best = chance[(likelihood - COST_OF_A_STEP * (slope != 0)).argmax()][level]
    return best / best[labels.nodes].mean()


def log_likelihood(chance: Tensor, labelled: Tensor, pool: Tensor, counts: Tensor) -> Tensor:
    """Of each row of `chance`, if every class's labels were drawn from its pool by that chance.

    Args:
        chance: (hypotheses, levels), for nodes that are grouped into levels.
        labelled: (levels,), the number of labelled nodes.
        pool: (levels, classes), the expected number of nodes to draw from.
        counts: (classes,), the number of labels.
    """
    chance = chance.double()
    return (
        chance.log() @ labelled.double() - (chance @ pool.double() + 1e-9).log() @ counts.double()
    )
