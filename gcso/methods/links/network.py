"""E-ΔUQ's network: a GCN encoder and a pair decoder, with an anchor in one of them.

Anchoring replaces a row h by [h − c ‖ c], where c is another row and passes no gradient.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.matrices import Matrix, Sparse, matmul
from gcso.methods.models.training import Params, glorot

HEAD_WIDTH = 64
RADIUS = 2.0  # of scaled embeddings


@dataclass
class Network:
    """`depth` counts the layers before the anchor. With all of them, it is in the decoder.

    A decoder's anchor adds noise of size ‖c‖², which `scaled` embeddings make constant: they are
    centred, and all of one length.
    """

    widths: list[int]
    depth: int | None
    decoder: str
    scaled: bool = False

    @property
    def layers(self) -> int:
        return len(self.widths) - 1

    def initial(self) -> Params:
        p, width = {}, self.widths[-1]
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(self.widths)):
            p[f"w{layer}"], p[f"b{layer}"] = glorot(inputs, outputs), torch.zeros(outputs)
            if layer == self.depth:  # the half of the layer that reads c
                p["anchor"] = glorot(inputs, outputs)
        hidden = HEAD_WIDTH if self.decoder in ("mlp", "concat") else 1
        if self.decoder == "linear":  # it starts as the dot product
            p |= {"pair": torch.ones(width, 1), "pair_bias": torch.zeros(1)}
            if self.scaled:
                p["pair_bias"] -= RADIUS**2
        elif self.decoder != "dot":
            p["pair"] = glorot(width * (2 if self.decoder == "concat" else 1), hidden)
            p |= {
                "pair_bias": torch.zeros(hidden),
                "out": glorot(hidden, 1),
                "bias": torch.zeros(1),
            }
        if self.depth == self.layers:
            p["anchor"] = torch.zeros(width, hidden)
        return p

    def embed(
        self,
        p: Params,
        a_hat: Sparse,
        x: Matrix,
        shuffles: Tensor,
        shown: Tensor | None = None,
    ) -> Iterator[Tensor]:
        """Node embeddings for each shuffle, in which node i's anchor is row shuffle[i].

        Layers before the anchor run once. `shown` is 0 for nodes whose features are masked.
        """

        def read(weight: Tensor) -> Tensor:
            return x @ weight if shown is None else (x @ weight) * shown

        def propagate(sent: Tensor, first: int, last: int) -> Tensor:
            h = (a_hat @ sent).add_(p[f"b{first}"])
            for layer in range(first + 1, last):
                h = (a_hat @ matmul(h.relu_(), p[f"w{layer}"])).add_(p[f"b{layer}"])
            return h

        if self.depth is None or self.depth == self.layers:
            h = propagate(read(p["w0"]), 0, self.layers)
            h = RADIUS * F.normalize(h - h.mean(0)) if self.scaled else h
            yield from (h for _ in shuffles)
            return
        # [h − c ‖ c] [W; V] = h W + c (V − W)
        weight = p[f"w{self.depth}"]
        if self.depth == 0:
            own, other = read(weight), read(p["anchor"] - weight)
        else:
            h = propagate(read(p["w0"]), 0, self.depth).relu_()
            own, other = matmul(h, weight), matmul(h.detach(), p["anchor"] - weight)
        for shuffle in shuffles:
            yield propagate(own + other.index_select(0, shuffle), self.depth, self.layers)

    def decode(self, p: Params, u: Tensor, v: Tensor, anchor: Tensor | None) -> Tensor:
        """One logit per pair of embeddings, the same in either order."""
        if self.decoder == "dot":
            return torch.linalg.vecdot(u, v)
        bias = p["pair_bias"]
        if anchor is not None:
            anchor = anchor.detach()
            u, v, bias = u - anchor, v - anchor, bias + matmul(anchor, p["anchor"])
        if self.decoder == "concat":
            orders = torch.stack([torch.cat([u, v], 1), torch.cat([v, u], 1)])
            hidden = matmul(orders.flatten(0, 1), p["pair"]).unflatten(0, (2, len(u))) + bias
            return (hidden.relu_() @ p["out"] + p["bias"]).mean(0)[:, 0]
        hidden = matmul(u * v, p["pair"]) + bias
        return (hidden if self.decoder == "linear" else hidden.relu_() @ p["out"] + p["bias"])[:, 0]
