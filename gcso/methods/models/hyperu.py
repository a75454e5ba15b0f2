"""HyperU-GCN (Yang et al., 2022): a four-layer GCN that learns its own hyperparameters λ.

    H' = s (Ã H W + b) + (H V) ⊙ (U λ) + c ⊙ (U' λ),    Ã = I + Â

λ sets the share of edges kept, three dropout rates and the weight decay.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.graph import Graph, normalise
from gcso.methods.matrices import Hop, Matrix, Sparse, matmul
from gcso.methods.models.training import Adam, descend, train, uniform
from gcso.methods.runtime import Device, resolve_device, seeded

# The authors' settings.
HIDDEN, LAYERS = 128, 4
# The range of each hyperparameter: the share of edges kept, three dropout rates, the weight decay.
LOW = (0.1, 0.0, 0.0, 0.0, 1e-6)
SPAN = (0.9, 0.9, 0.9, 0.9, 1e-2 - 1e-6)
HYPERPARAMETERS = len(LOW)
RESPONSE_SPREAD = 0.01  # of U and U' at the start, so that λ barely matters at first
HYPER_LR = 1e-4
WARM_UP_STEPS, WEIGHT_STEPS_PER_CYCLE = 30, 2  # each cycle ends with one hyper step


class Hyperparameters(NamedTuple):
    keep: Tensor
    dropout: Tensor  # a rate for each hidden layer
    weight_decay: Tensor


class DeepField(NamedTuple):
    """The four-hop receptive field of some nodes, as one hop for each layer."""

    hops: list[Hop]
    own: list[Tensor]  # where each hop's targets are among its sources
    x: Matrix  # the features of the first hop's sources
    own_x: Matrix  # and those of its targets

    @staticmethod
    def of(nodes: Tensor, graph: Graph) -> "DeepField":
        hops: list[Hop] = []
        for _ in range(LAYERS):
            hops.insert(0, graph.adjacency.pattern.hop(nodes))
            nodes = hops[0].sources
        own = [torch.searchsorted(hop.sources, hop.targets) for hop in hops]
        return DeepField(hops, own, graph.x.take(nodes), graph.x.take(hops[0].targets))


class Layer(nn.Module):
    """One layer of the equation above, with U' as `u_c`."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.s = nn.Parameter(torch.ones(1))
        self.w = nn.Parameter(uniform(inputs, inputs, outputs))
        self.v = nn.Parameter(uniform(inputs, inputs, outputs))
        self.b = nn.Parameter(uniform(inputs, outputs))
        self.c = nn.Parameter(uniform(inputs, outputs))
        self.u = nn.Parameter(RESPONSE_SPREAD * torch.randn(outputs, HYPERPARAMETERS))
        self.u_c = nn.Parameter(RESPONSE_SPREAD * torch.randn(outputs, HYPERPARAMETERS))

    def forward(self, h: Tensor | Matrix, own: Tensor | Matrix, a: Sparse, lam: Tensor) -> Tensor:
        """`a` is a block of Ã. `h` has a row for each of its columns, and `own` for each row."""
        if isinstance(h, Tensor) and isinstance(own, Tensor):
            spread, kept = matmul(a @ h, self.w), matmul(own, self.v)
        else:  # features are wide, so they are narrowed before they are spread
            spread, kept = a @ (h @ self.w), own @ self.v
        return self.s * (spread + self.b) + kept * (self.u @ lam) + self.c * (self.u_c @ lam)


class Network(nn.Module):
    """The four layers, with ReLU and dropout between them."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        widths = [features, *[HIDDEN] * (LAYERS - 1), classes]
        self.layers = nn.ModuleList(Layer(inputs, outputs) for inputs, outputs in pairwise(widths))

    def forward(
        self, field: DeepField, lam: Tensor, a_tilde: Tensor, rates: Tensor | None = None
    ) -> Tensor:
        """The logits of the field's nodes, from Ã's entries. With no rates, nothing is dropped."""
        h = self.layers[0](field.x, field.own_x, field.hops[0].of(a_tilde), lam)
        for depth in range(1, LAYERS):
            h = h.relu()
            if rates is not None:  # F.dropout would read the rate back from the GPU
                rate = rates[depth - 1]
                h = h * torch.rand_like(h).ge_(rate).div_(1 - rate)
            own = h.index_select(0, field.own[depth])
            h = self.layers[depth](h, own, field.hops[depth].of(a_tilde), lam)
        return h


class Sampler(nn.Module):
    """λ' = λ + (M λ + m) ⊙ ξ, with ξ standard normal."""

    def __init__(self) -> None:
        super().__init__()
        self.slope = nn.Parameter(torch.zeros(HYPERPARAMETERS, HYPERPARAMETERS))
        self.offset = nn.Parameter(torch.zeros(HYPERPARAMETERS))

    def forward(self, lam: Tensor) -> Tensor:
        return lam + (self.slope @ lam + self.offset) * torch.randn_like(lam)


class HyperU:
    """Trains the network on the train nodes, and λ's sampler on the validation nodes, in turn."""

    def __init__(self, graph: Graph, start: Tensor, lr: float) -> None:
        self.graph, device = graph, graph.device
        self.low, self.span = torch.tensor(LOW, device=device), torch.tensor(SPAN, device=device)
        self.lam = ((start.to(device) - self.low) / self.span).logit()
        self.network = Network(graph.x.shape[1], graph.num_classes).to(device)
        self.sampler = Sampler().to(device)
        self.optimiser = Adam(self.network.parameters(), lr)
        self.hyper_optimiser = Adam(self.sampler.parameters(), HYPER_LR)
        self.on_train, self.on_val = (DeepField.of(n, graph) for n in (graph.train, graph.val))

    def hyperparameters(self, lam: Tensor) -> Hyperparameters:
        """What λ stands for. No gradient reaches λ this way."""
        values = self.low + self.span * lam.detach().sigmoid()
        return Hyperparameters(values[0], values[1:-1], values[-1])

    def a_tilde(self, keep: Tensor | float) -> Tensor:
        """The entries of I + Â, for a random share of the edges."""
        adjacency, loops = self.graph.adjacency, self.graph.loops
        kept = (torch.rand_like(adjacency.values) < keep) | loops
        return normalise(adjacency.with_values(adjacency.values * kept)).values + loops

    def weight_step(self) -> None:
        keep, rates, weight_decay = self.hyperparameters(self.lam)
        logits = self.network(self.on_train, self.lam, self.a_tilde(keep), rates)
        nll = F.cross_entropy(logits, self.graph.y[self.graph.train])
        squares = torch.stack([weight.square().sum() for weight in self.network.parameters()])
        descend(self.optimiser, nll + weight_decay / 2 * squares.sum())

    def hyper_step(self) -> None:
        lam = self.sampler(self.lam)
        logits = self.network(self.on_val, lam, self.a_tilde(self.hyperparameters(lam).keep))
        nll = F.cross_entropy(logits, self.graph.y[self.graph.val])
        # The authors' regulariser: a KL divergence in form, from the positive part of some noise.
        noise = torch.randn_like(lam).relu()
        divergence = (noise.xlogy(noise) - noise * lam.log_softmax(0)).mean()
        descend(self.hyper_optimiser, nll - divergence)
        self.lam.copy_(lam.detach())

    def cycle(self) -> None:
        for _ in range(WEIGHT_STEPS_PER_CYCLE):
            self.weight_step()
        self.hyper_step()

    @torch.no_grad()
    def logits(self) -> Tensor:
        """Every node's logits, with all edges and no dropout."""
        nodes = torch.arange(self.graph.num_nodes, device=self.graph.device)
        return self.network(DeepField.of(nodes, self.graph), self.lam, self.a_tilde(1.0))


def hyperu_gcn(
    data: Any,
    seed: int = 0,
    *,
    keep: float = 0.3,
    dropout: float = 0.1,
    weight_decay: float = 3e-4,
    lr: float = 5e-4,
    epochs: int = 400,
    device: Device = "auto",
) -> Tensor:
    """Train HyperU-GCN, and return logits of shape (N, K). The defaults are those for Cora.

    Args:
        data: The graph, with `x`, `edge_index`, `y`, `train_mask` and `val_mask`.
        seed: Fixes the starting weights and every draw.
        keep: The share of edges that each pass keeps, at the start.
        dropout: The three dropout rates, at the start.
        weight_decay: The L2 penalty, at the start.
        lr: Adam's learning rate for the network.
        epochs: All steps: 30 to warm up, then two weight steps for each hyper step.
        device: Where it computes: "auto", "cpu" or "cuda".

    Example:
        >>> probs = hyperu_gcn(data).softmax(1)
    """
    graph = Graph(data, resolve_device(device))
    cycles = max(1, (epochs - WARM_UP_STEPS) // (WEIGHT_STEPS_PER_CYCLE + 1))
    with seeded(seed, graph.device):
        model = HyperU(graph, torch.tensor([keep, dropout, dropout, dropout, weight_decay]), lr)
        weights = list(model.network.parameters())
        train(model.weight_step, None, weights, epochs=min(WARM_UP_STEPS, epochs))
        train(model.cycle, None, weights, epochs=cycles)
        return model.logits().cpu()
