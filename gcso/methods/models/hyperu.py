"""HyperU-GCN (Yang et al., 2022): a four-layer GCN that learns its own hyperparameters λ.

    H' = s (Ã H W + b) + (H V) ⊙ (U λ) + c ⊙ (U' λ),    Ã = I + Â

λ sets the share of edges kept, three dropout rates and the weight decay.
"""

import itertools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.graph import Graph, normalise
from gcso.methods.matrices import Hop, matmul
from gcso.methods.models.training import Params, adam, descend, learnable, train, uniform
from gcso.methods.runtime import Device, resolve_device, seeded

LOW = torch.tensor([0.1, 0.0, 0.0, 0.0, 1e-6])
SPAN = torch.tensor([0.9, 0.9, 0.9, 0.9, 1e-2 - 1e-6])


class Stack:
    """The four layers, cut down to the four-hop field of some nodes."""

    def __init__(self, graph: Graph, nodes: Tensor) -> None:
        self.hops: list[Hop] = []
        for _ in range(4):
            self.hops.insert(0, graph.adjacency.pattern.hop(nodes))
            nodes = self.hops[0].sources
        self.x, self.own_x = graph.x.take(nodes), graph.x.take(self.hops[0].targets)
        self.own = [torch.searchsorted(hop.sources, hop.targets) for hop in self.hops[1:]]

    def __call__(
        self, layers: list[Params], lam: Tensor, a_tilde: Tensor, rates: Tensor | None = None
    ) -> Tensor:
        def combine(p: Params, spread: Tensor, own: Tensor) -> Tensor:
            return p["s"] * (spread + p["b"]) + own * (p["u"] @ lam) + p["c"] * (p["u_c"] @ lam)

        p = layers[0]
        h = combine(p, self.hops[0].of(a_tilde) @ (self.x @ p["w"]), self.own_x @ p["v"])
        for depth, (p, hop, own) in enumerate(
            zip(layers[1:], self.hops[1:], self.own, strict=True)
        ):
            h = h.relu()
            if rates is not None:
                h = h * torch.rand_like(h).ge_(rates[depth]).div_(1 - rates[depth])
            spread = matmul(hop.of(a_tilde) @ h, p["w"])
            h = combine(p, spread, matmul(h.index_select(0, own), p["v"]))
        return h


class HyperU:
    def __init__(self, graph: Graph, start: Tensor, lr: float) -> None:
        self.graph, device = graph, graph.device
        self.lam = ((start - LOW) / SPAN).logit().to(device)
        self.low, self.span = LOW.to(device), SPAN.to(device)
        widths = [graph.x.shape[1], 128, 128, 128, graph.num_classes]
        self.layers = [
            learnable(
                device,
                s=torch.ones(1),
                w=uniform(inputs, inputs, outputs),
                v=uniform(inputs, inputs, outputs),
                b=uniform(inputs, outputs),
                c=uniform(inputs, outputs),
                u=0.01 * torch.randn(outputs, 5),
                u_c=0.01 * torch.randn(outputs, 5),
            )
            for inputs, outputs in itertools.pairwise(widths)
        ]
        self.weights = [param for layer in self.layers for param in layer.values()]
        self.sampler = learnable(device, slope=torch.zeros(5, 5), offset=torch.zeros(5))
        self.optimiser = adam(self.weights, lr)
        self.hyper_optimiser = adam(self.sampler.values(), 1e-4)
        self.on_train, self.on_val = Stack(graph, graph.train), Stack(graph, graph.val)

    def values(self, lam: Tensor) -> Tensor:
        return self.low + self.span * lam.detach().sigmoid()

    def a_tilde(self, keep: Tensor | float) -> Tensor:
        adjacency, loops = self.graph.adjacency, self.graph.loops
        kept = (torch.rand_like(adjacency.values) < keep) | loops
        return normalise(adjacency.with_values(adjacency.values * kept)).values + loops

    def sample(self) -> Tensor:
        """λ' = λ + (M λ + m) ⊙ ξ"""
        spread = self.sampler["slope"] @ self.lam + self.sampler["offset"]
        return self.lam + spread * torch.randn_like(self.lam)

    def weight_step(self) -> None:
        values = self.values(self.lam)
        logits = self.on_train(self.layers, self.lam, self.a_tilde(values[0]), values[1:4])
        decay = values[4] / 2 * torch.stack([param.square().sum() for param in self.weights]).sum()
        descend(self.optimiser, F.cross_entropy(logits, self.graph.y[self.graph.train]) + decay)

    def hyper_step(self) -> None:
        lam = self.sample()
        logits = self.on_val(self.layers, lam, self.a_tilde(self.values(lam)[0]))
        n = torch.randn_like(lam).relu()
        r = (n.xlogy(n) - n * lam.log_softmax(0)).mean()
        descend(self.hyper_optimiser, F.cross_entropy(logits, self.graph.y[self.graph.val]) - r)
        self.lam.copy_(lam.detach())

    def cycle(self) -> None:
        self.weight_step()
        self.weight_step()
        self.hyper_step()

    @torch.no_grad()
    def logits(self) -> Tensor:
        nodes = torch.arange(self.graph.num_nodes, device=self.graph.device)
        return Stack(self.graph, nodes)(self.layers, self.lam, self.a_tilde(1.0))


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
    """Logits after `epochs` steps: 30 to warm up, then two weight steps per hyper step."""
    graph = Graph(data, resolve_device(device))
    with seeded(seed, graph.device):
        model = HyperU(graph, torch.tensor([keep, dropout, dropout, dropout, weight_decay]), lr)
        train(model.weight_step, None, model.weights, epochs=min(30, epochs))
        train(model.cycle, None, model.weights, epochs=max(1, (epochs - 30) // 3))
        return model.logits().cpu()
