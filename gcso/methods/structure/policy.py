"""A trained actor as a rule that weights every edge of a graph, in a form that can be saved."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gcso.methods.graph import Graph
from gcso.methods.runtime import seeded
from gcso.methods.storage import Part
from gcso.methods.structure.ddpg import Actor
from gcso.methods.structure.states import Standardiser, over_edges

LOWEST_ACTION = 0.01  # the paper's actions lie in (0, 1], so no edge is ever cut


@torch.no_grad()
def edge_actions(graph: Graph, actor: Actor, standardiser: Standardiser) -> Tensor:
    """Eq. 5 for every edge, whose state is the mean of its two ends' standardised features."""
    projected = standardiser.product(graph.x, actor.first.weight).add_(actor.first.bias)
    return over_edges(graph, projected, actor.head).clamp_(min=LOWEST_ACTION)


@dataclass(eq=False)
class EdgePolicy(Part):
    """Weights an edge by min(1, π(s) / largest), which depends on its two ends' features alone.

    Args:
        actor: The actor's `state_dict`.
        mean: Each feature's mean on the fitted graph.
        scale: One over each feature's standard deviation there.
        largest: The actor's largest action on the fitted graph.
    """

    actor: dict[str, Tensor]
    mean: Tensor
    scale: Tensor
    largest: Tensor

    @staticmethod
    def of(actor: Actor, standardiser: Standardiser, largest: Tensor) -> "EdgePolicy":
        """A copy on the CPU, which further training leaves alone."""
        state = {name: value.to("cpu", copy=True) for name, value in actor.state_dict().items()}
        return EdgePolicy(state, standardiser.mean.cpu(), standardiser.scale.cpu(), largest.cpu())

    def factors(self, graph: Graph) -> Tensor:
        """For each edge, the number in (0, 1] by which its given weight is multiplied."""
        features, device = len(self.mean), graph.device
        if graph.x.shape[1] != features:
            raise ValueError(
                f"x has {graph.x.shape[1]} features, but this GCSO was fitted on {features}."
            )
        with seeded(0, device):  # the weights that a new actor draws are overwritten at once
            actor = Actor(features)
        actor.load_state_dict(self.actor)
        standardiser = Standardiser(self.mean.to(device), self.scale.to(device))
        actions = edge_actions(graph, actor.to(device).eval(), standardiser)
        return (actions / self.largest.to(device)).clamp_(max=1)
