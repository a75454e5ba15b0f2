"""Graph Calibration via Structure Optimization: Algorithm 1 of the paper."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.checks import require_at_least
from gcso.methods.graph import Graph
from gcso.methods.models.custom import CustomBackbone
from gcso.methods.models.gcn import GCN
from gcso.methods.runtime import Device, predicting, resolve_device, seeded
from gcso.methods.storage import Estimator
from gcso.methods.structure.ddpg import DDPG
from gcso.methods.structure.learning import CAPACITY, Replay, Transitions
from gcso.methods.structure.policy import LOWEST_ACTION, EdgePolicy, edge_actions
from gcso.methods.structure.process import Candidates, Episode, Reward, noise_bound
from gcso.methods.structure.states import Standardiser, states_are_sparse


class Step(NamedTuple):
    """One step of an episode, with a row for each target that was still walking."""

    edge: Tensor
    transitions: Transitions[Tensor]


@dataclass(eq=False, kw_only=True)
class GCSO(Estimator):
    """An actor-critic learns edge weights that calibrate a GNN among OOD nodes.

    In each episode, the actor sets the weights w = π(s) of the edges around a few labelled nodes,
    one edge at a time. It is rewarded when the GNN is right about those nodes, and when their
    entropy moves toward calibration. It then weights every edge, and the GNN is trained again.
    The episode with the lowest validation NLL gives the result.

    A model trained on the weights can predict other classes than before. If the graph has weights
    of its own, the learned ones scale them. `transform` weights a graph that has changed since.

    Args:
        seed: Fixes every random draw.
        backbone: Your own PyG model, in place of the paper's GCN. A copy is reset and retrained.
        episodes: P, the number of episodes.
        epochs: The most epochs for which the backbone is trained after each episode.
        targets: Labelled nodes drawn per episode.
        edges: Candidate edges per target. The paper has 16 on Cora and CiteSeer, 128 on Arxiv.
        updates: The agent's gradient steps after each step of an episode. The paper has one.
        blend: λ in Eq. 3, the share of the newest edge in a state.
        noise: ε₀ in Eq. 8, the bound of the exploration noise at the start.
        discount: γ in Eq. 9.
        indicator: Whether the reward (Eq. 6) has its term for a right prediction.
        entropy: Whether the reward has its entropy term.
        learn: If False, the agent takes no gradient step. This is the untrained control.
        device: "auto", "cpu", "cuda" or "cuda:1". The results are on the CPU.

    Attributes:
        edge_index_: (2, E). The edges, self-loops included.
        edge_weight_: (E,). The best episode's weights.
        logits_: (N, K). Every node's logits from the backbone trained on those weights.
        policy_: The best episode's actor. It is None in a file that version 0.1.0 saved.
        directed_: Whether the graph was read as directed.
        val_nll_: Each episode's validation NLL; the lowest marks the best.
        trajectory_: One target of the last episode, step by step: the `source` and `target` of
            each edge, and its `state`, `action` and `reward`.

    Example:
        >>> learner = gcso.GCSO(seed=0).fit(data)
        >>> logits = model(data.x, learner.edge_index_, learner.edge_weight_)
        >>> edge_index, edge_weight = learner.transform(grown)
    """

    unsaved: ClassVar[tuple[str, ...]] = ("device", "backbone")

    seed: int = 0
    backbone: nn.Module | None = None
    episodes: int = 30
    epochs: int = 600
    targets: int = 10
    edges: int = 64
    updates: int = 1
    blend: float = 0.95
    noise: float = 0.2
    discount: float = 0.9
    indicator: bool = True
    entropy: bool = True
    learn: bool = True
    device: Device = "auto"

    def fit(self, data: Any) -> Self:
        """Learn the actor, and this graph's edge weights.

        Args:
            data: A graph with `x`, `edge_index`, `y`, `train_mask` and `val_mask`.
        """
        require_at_least(
            1, episodes=self.episodes, targets=self.targets, edges=self.edges, updates=self.updates
        )
        device = resolve_device(self.device)
        with seeded(self.seed, device):
            self._fit(Graph(data, device))
        return self

    def transform(self, data: Any) -> tuple[Tensor, Tensor]:
        """Weight the edges of any graph with the fitted features. It needs no labels or training.

        An edge's weight depends only on its two ends' features and on its given weight. So the
        edges of the fitted graph keep their weights when nodes and edges are added.

        Args:
            data: A graph with `x` and `edge_index`. If it has an `edge_weight`, that must be its
                own, and not one that GCSO has scaled already. Unless it sets `directed`, it is
                directed or undirected as the fitted graph was.

        Returns:
            `edge_index` of shape (2, E), self-loops included, and `edge_weight` of shape (E,).

        Example:
            >>> edge_index, edge_weight = gcso.load("gcso.safetensors").transform(grown)
        """
        self._require_fitted()
        if self.policy_ is None:
            raise ValueError(
                "This GCSO was saved by gcso 0.1.0, which kept the edge weights but not the actor. "
                "Fit it again to weight another graph."
            )
        with predicting():
            graph = Graph(data, resolve_device(self.device), assume_directed=self.directed_)
            weight = graph.adjacency.values * self.policy_.factors(graph)
            return graph.edge_index.cpu(), weight.cpu()

    def _migrate(self, version: int) -> None:
        if version == 1:
            self.policy_: EdgePolicy | None = None
            self.directed_ = True  # that version read edges as they were given

    def _fit(self, graph: Graph) -> None:
        backbone = self._new_backbone(graph)
        standardiser, candidates = Standardiser.of(graph.x), Candidates(graph)
        agent = DDPG(graph.x.shape[1], graph.device, self.discount)
        replay = self._new_replay(graph, agent, standardiser)

        weight, y_val = graph.adjacency.values, graph.y[graph.val]
        val_logits = backbone.fit(weight)
        history: list[float] = []
        for number in range(self.episodes):
            lists = {node: candidates(node, self.edges) for node in self._draw_targets(graph)}
            reward = Reward(Reward.signs(val_logits, y_val), self.indicator, self.entropy)
            episode = Episode(
                graph, lists, weight, backbone.local, reward, standardiser, self.blend
            )
            steps = self._play(episode, number, agent, replay)

            actions = edge_actions(graph, agent.actor, standardiser)
            # The edge with the largest action keeps its given weight, and the others are lowered.
            weight = graph.adjacency.values * (actions / actions.max())
            val_logits = backbone.fit(weight)
            nll = float(F.cross_entropy(val_logits, y_val))
            if nll < min(history, default=math.inf):
                self.edge_weight_, self.logits_ = weight.cpu(), backbone.logits(weight).cpu()
                self.policy_ = EdgePolicy.of(agent.actor, standardiser, actions.max())
            history.append(nll)

        self.edge_index_, self.val_nll_ = graph.edge_index.cpu(), history
        self.directed_ = graph.directed
        self.trajectory_ = _one_trajectory(graph, steps)

    def _new_backbone(self, graph: Graph) -> GCN | CustomBackbone:
        if self.backbone is None:
            return GCN(graph, self.seed, self.epochs)
        return CustomBackbone(self.backbone, graph, self.seed, self.epochs)

    def _new_replay(self, graph: Graph, agent: DDPG, standardiser: Standardiser) -> Replay:
        most_transitions = self.episodes * self.targets * self.edges
        return Replay(
            agent.update if self.learn else agent.watch,
            features=graph.x.shape[1],
            capacity=max(self.targets, min(CAPACITY, most_transitions)),
            device=graph.device,
            blank=standardiser.blank if states_are_sparse(graph) else None,
            updates=self.updates,
        )

    def _draw_targets(self, graph: Graph) -> list[int]:
        labelled = graph.labelled.cpu()
        return labelled[torch.randperm(len(labelled))[: self.targets]].tolist()

    def _play(self, episode: Episode, number: int, agent: DDPG, replay: Replay) -> list[Step]:
        """Act with noise (Eq. 8) until the episode ends. The replay buffer trains the agent."""
        steps = []
        while len(episode.state):
            t, total = number * self.edges + episode.t, self.episodes * self.edges
            bound = noise_bound(t, total, self.noise)
            action = agent.act(episode.state)
            action += torch.empty_like(action).uniform_(-bound, bound)

            edge = episode.edge
            transitions = episode.step(action.clamp_(LOWEST_ACTION, 1))
            replay.add(transitions)
            steps.append(Step(edge, transitions))
        return steps


def _one_trajectory(graph: Graph, steps: list[Step]) -> dict[str, Tensor]:
    """Of the trajectories that last to the final step, the one whose reward varies most."""
    lasting = len(steps[-1].edge)
    rewards = torch.stack([step.transitions.reward[:lasting] for step in steps])
    row = int(rewards.var(0, correction=0).argmax())
    source, target = graph.edge_index[:, torch.stack([step.edge[row] for step in steps])]
    return {
        "source": source.cpu(),
        "target": target.cpu(),
        "state": torch.stack([step.transitions.state[row] for step in steps]).cpu(),
        "action": torch.stack([step.transitions.action[row] for step in steps]).cpu(),
        "reward": rewards[:, row].cpu(),
    }
