"""Graph Calibration via Structure Optimization: Algorithm 1 of the paper."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.checks import require_at_least
from gcso.methods.graph import Graph
from gcso.methods.models.custom import CustomBackbone
from gcso.methods.models.gcn import GCN
from gcso.methods.runtime import Device, resolve_device, seeded
from gcso.methods.storage import Estimator
from gcso.methods.structure.ddpg import DDPG, Actor
from gcso.methods.structure.learning import Replay, Transitions, over_edges
from gcso.methods.structure.process import Candidates, Episode, Reward, Standardiser, noise_bound

LOWEST_WEIGHT = 0.01


@dataclass(eq=False, kw_only=True)
class GCSO(Estimator):
    """An actor-critic learns edge weights that calibrate a GNN among OOD nodes.

    A model trained on the weights can predict other classes than before. The weights belong to
    the graph that they were fitted on. If it has weights of its own, the learned ones scale them.

    Args:
        backbone: Your own PyG model, in place of the paper's GCN. A copy is reset and retrained.
        episodes: P. Each ends by retraining the backbone, for at most `epochs` epochs.
        targets: Labelled nodes drawn per episode.
        edges: Candidate edges per target. The paper has 16 on Cora and CiteSeer, 128 on Arxiv.
        blend: λ in Eq. 3.
        noise: ε₀ in Eq. 8.
        discount: γ in Eq. 9.
        indicator, entropy: The two terms of the reward, Eq. 6.
        learn: If False, the agent takes no gradient step. This is the untrained control.

    Attributes:
        edge_index_, edge_weight_: The edges, self-loops included, and the best episode's weights.
        logits_: Every node's logits from the backbone trained on those weights.
        val_nll_: Each episode's validation NLL; the lowest marks the best.
        trajectory_: One target of the last episode, step by step.
    """

    unsaved: ClassVar[tuple[str, ...]] = ("device", "backbone")

    seed: int = 0
    backbone: nn.Module | None = None
    episodes: int = 30
    epochs: int = 600
    targets: int = 10
    edges: int = 64
    blend: float = 0.95
    noise: float = 0.2
    discount: float = 0.9
    indicator: bool = True
    entropy: bool = True
    learn: bool = True
    device: Device = "auto"

    def fit(self, data: Any) -> Self:
        require_at_least(1, episodes=self.episodes, targets=self.targets, edges=self.edges)
        graph = Graph(data, resolve_device(self.device))
        with seeded(self.seed, graph.device):
            backbone: GCN | CustomBackbone = (
                GCN(graph, self.seed, self.epochs)
                if self.backbone is None
                else CustomBackbone(self.backbone, graph, self.seed, self.epochs)
            )
            history: list[float] = []
            for weight, val_logits in self._episodes(graph, backbone):
                nll = float(F.cross_entropy(val_logits, graph.y[graph.val]))
                if nll < min(history, default=math.inf):
                    self.edge_weight_, self.logits_ = weight.cpu(), backbone.logits(weight).cpu()
                history.append(nll)
        self.edge_index_, self.val_nll_ = graph.edge_index.cpu(), history
        return self

    def _episodes(
        self, graph: Graph, backbone: GCN | CustomBackbone
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """After each episode, its edge weights and the retrained backbone's validation logits."""
        features, standardiser = graph.x.shape[1], Standardiser.of(graph)
        agent, candidates = DDPG(features, graph.device, self.discount), Candidates(graph)
        capacity = max(self.targets, min(10_000, self.episodes * self.targets * self.edges))
        update = agent.update if self.learn else agent.watch
        replay = Replay(update, features, capacity, graph.device)
        weight = graph.adjacency.values
        val_logits = backbone.fit(weight)
        for number in range(self.episodes):
            signs = Reward.signs(val_logits, graph.y[graph.val])
            targets = graph.labelled.cpu()[torch.randperm(len(graph.labelled))[: self.targets]]
            episode = Episode(
                graph,
                {node: candidates(node, self.edges) for node in targets.tolist()},
                weight,
                backbone.local,
                Reward(signs, self.indicator, self.entropy),
                standardiser,
                self.blend,
            )
            steps = []
            while len(episode.state):
                t, total = number * self.edges + episode.t, self.episodes * self.edges
                bound, edge = noise_bound(t, total, self.noise), episode.edge
                action = agent.act(episode.state)
                action += torch.empty_like(action).uniform_(-bound, bound)
                transitions = episode.step(action.clamp_(LOWEST_WEIGHT, 1))
                replay.add(transitions)
                steps.append((edge, transitions))
            if number == self.episodes - 1:
                self.trajectory_ = _liveliest(graph, steps)
            weight = graph.adjacency.values * policy_weights(graph, agent.actor, standardiser)
            val_logits = backbone.fit(weight)
            yield weight, val_logits


@torch.no_grad()
def policy_weights(graph: Graph, actor: Actor, standardiser: Standardiser) -> Tensor:
    """Eq. 5 for every edge, from the mean of its ends' features, divided by the largest."""
    scaled = actor.first.weight * standardiser.scale[:, None]
    projected = (graph.x @ scaled).add_(actor.first.bias - standardiser.mean @ scaled)
    weight = over_edges(graph, projected, actor.head).clamp_(min=LOWEST_WEIGHT)
    return weight / weight.max()


def _liveliest(graph: Graph, steps: list[tuple[Tensor, Transitions]]) -> dict[str, Tensor]:
    """Of the longest trajectories, the one whose reward varies most."""
    longest = len(steps[-1][0])
    rewards = torch.stack([batch.reward[:longest] for _, batch in steps])
    row = int(rewards.var(0, correction=0).argmax())
    source, target = graph.edge_index[:, torch.stack([edge[row] for edge, _ in steps])].cpu()
    columns = {
        name: torch.stack([getattr(batch, name)[row] for _, batch in steps]).cpu()
        for name in ("state", "action", "reward")
    }
    return {"source": source, "target": target, **columns}
