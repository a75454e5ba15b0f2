"""E-ΔUQ (Trivedi, Koutra and Thiagarajan, 2024): link uncertainty from random anchors."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.checks import require_at_least, require_choice
from gcso.methods.graph import normalise
from gcso.methods.links.network import Network
from gcso.methods.links.pairs import LinkGraph
from gcso.methods.links.splits import NonEdges
from gcso.methods.matrices import Dense, Matrix, Sparse, matmul
from gcso.methods.models.training import Params, adam, frozen, glorot, learnable, train
from gcso.methods.runtime import Device, resolve_device, seeded
from gcso.methods.storage import Estimator


def reconstruction_error(h: Tensor, back: Tensor, x: Matrix) -> Tensor:
    """‖B h_i − x_i‖ for each node, expanded so that no nodes × features matrix is formed."""
    squares = x.values.square()
    own = squares.sum(1) if isinstance(x, Dense) else x.pattern.sum(squares)
    squared = torch.linalg.vecdot(matmul(h, matmul(back.T, back)) - 2 * (x @ back), h) + own
    return squared.clamp(min=1e-12).sqrt()


def mean_logit(logits: Tensor) -> Tensor:
    """The logit of the mean probability over anchors, without rounding to 0 or 1."""
    return F.logsigmoid(logits).logsumexp(0) - F.logsigmoid(-logits).logsumexp(0)


@dataclass(eq=False)
class EdgeDeltaUQ(Estimator):
    """A link predictor for undirected graphs. It applies to a changed graph with like features.

    Args:
        variant: "vanilla" has no anchor. "v1" anchors in the decoder, and "v2" in the encoder.
            "v3" is v2, trained jointly to reconstruct the features of masked nodes.
            "v1-unanchored" is v1's control: its head and scaled embeddings, with no anchor.
        decoder: "dot" is ⟨h_i, h_j⟩. "linear" and "mlp" are learned heads on h_i ⊙ h_j, and
            "concat" is an MLP on h_i ‖ h_j, averaged over both orders. v1's anchor needs a
            learned head, so its "dot" form is "linear".
        hidden: The width of each GCN layer.
        depth: How many layers precede the anchor in v2 and v3; 0 anchors the features.
        anchors: K, the number of anchors that predictions average over.
        epochs, patience: The weights with the best validation AUROC are kept.
        mask_rate, reconstruction: v3's share of masked nodes, and the weight of its loss.
        batch_size: Pairs decoded at once; by default what suits the device.
    """

    variant: str = "v2"
    _: KW_ONLY
    seed: int = 0
    decoder: str = "dot"
    hidden: Sequence[int] = (128, 64)
    depth: int = 1
    anchors: int = 10
    epochs: int = 400
    patience: int = 100
    lr: float = 0.01
    mask_rate: float = 0.15
    reconstruction: float = 0.1
    batch_size: int | None = None
    device: Device = "auto"

    def _network(self, features: int) -> Network:
        require_choice(self.variant, ["vanilla", "v1", "v2", "v3", "v1-unanchored"], "variant")
        require_choice(self.decoder, ["dot", "linear", "mlp", "concat"], "decoder")
        if not isinstance(self.hidden, Sequence) or not self.hidden:
            raise ValueError(
                f"hidden must list a width per layer, as (128, 64), not {self.hidden}."
            )
        if self.variant in ("v2", "v3"):
            require_choice(self.depth, range(len(self.hidden)), "depth")
        if not 0 <= self.mask_rate < 1:
            raise ValueError(f"mask_rate must be a share below 1, not {self.mask_rate}.")
        require_at_least(2, anchors=self.anchors)
        depth = {"v1": len(self.hidden), "v2": self.depth, "v3": self.depth}.get(self.variant)
        like_v1 = self.variant.startswith("v1")
        decoder = "linear" if like_v1 and self.decoder == "dot" else self.decoder
        return Network([features, *self.hidden], depth, decoder, scaled=like_v1)

    def fit(self, train_data: Any, val_data: Any) -> Self:
        """Train on the first part of `split_links`, and stop on the second."""
        device = resolve_device(self.device)
        graph, held_out = LinkGraph(train_data, device), LinkGraph(val_data, device)
        held_out.require_held_out(graph)
        network, x, a_hat = self._network(graph.x.shape[1]), graph.x, normalise(graph.adjacency)
        links = graph.links
        count, free = links.shape[1], NonEdges(torch.cat([graph.edge_index, links], 1), x.shape[0])
        if not count or not free.count:
            raise ValueError("Training needs at least one link, and one pair that is not a link.")
        target = torch.cat([torch.ones(count, device=device), torch.zeros(count, device=device)])
        val_pairs = torch.cat([held_out.pairs[:, held_out.labels == k] for k in (0, 1)], 1)
        val_negatives = int((~held_out.labels).sum())
        shuffles = self._shuffles(graph)

        def step() -> None:
            shown, shuffle = None, shuffles[:1]
            if self.variant in ("v2", "v3"):
                shuffle = torch.rand(1, graph.num_nodes, device=device).argsort()
            if self.variant == "v3":
                shown = torch.rand(graph.num_nodes, 1, device=device).ge_(self.mask_rate)
            h = next(network.embed(p, a_hat, x, shuffle, shown))
            pairs = torch.cat([links, free[torch.randint(free.count, (count,), device=device)]], 1)
            optimiser.zero_grad()
            loss = (h * self._pull(network, p, h.detach(), pairs, target)).sum()
            if shown is not None:
                error, masked = reconstruction_error(h, p["back"], x), 1 - shown[:, 0]
                loss = loss + self.reconstruction * (error @ masked) / masked.sum().clamp(min=1)
            loss.backward()
            optimiser.step()

        def one_minus_auroc() -> Tensor:
            score = mean_logit(self._decode(network, p, a_hat, x, shuffles, val_pairs))
            below = torch.searchsorted(score[:val_negatives].sort().values, score[val_negatives:])
            return 1 - below.float().mean() / val_negatives

        with seeded(self.seed, device):
            p = learnable(device, **network.initial(), back=glorot(x.shape[1], self.hidden[-1]))
            optimiser = adam(p.values(), self.lr)
            train(
                step,
                one_minus_auroc,
                p.values(),
                epochs=self.epochs,
                patience=self.patience,
                every=5,
            )
        del p["back"]
        self.params_ = frozen(p)
        return self

    def _batch(self, device: torch.device) -> int:
        return self.batch_size or (2**18 if device.type == "cuda" else 2**11)

    def _pull(
        self, network: Network, p: Params, h: Tensor, pairs: Tensor, target: Tensor
    ) -> Tensor:
        """The gradient of the pairs' mean cross-entropy in h. The decoder's own accumulates.

        It is taken in batches that stay in the processor's cache.
        """
        pull, size = torch.zeros_like(h), self._batch(h.device)
        for batch, y in zip(pairs.split(size, 1), target.split(size), strict=True):
            ends = [h.index_select(0, nodes).requires_grad_() for nodes in batch]
            anchor = None
            if self.variant == "v1":
                anchor = h.index_select(0, torch.randint(len(h), y.shape, device=h.device))
            logits = network.decode(p, ends[0], ends[1], anchor)
            logits.backward((logits.detach().sigmoid() - y) / len(target))
            for nodes, end in zip(batch, ends, strict=True):
                pull.index_add_(0, nodes, end.grad)  # type: ignore[arg-type]
        return pull

    def _shuffles(self, graph: LinkGraph) -> Tensor:
        """The anchors of prediction: K shuffles of the nodes, fixed by the seed."""
        rng, passes = torch.Generator().manual_seed(int(self.seed)), self.anchors
        passes = passes if self.variant in ("v1", "v2", "v3") else 1
        orders = [torch.randperm(graph.num_nodes, generator=rng) for _ in range(passes)]
        return torch.stack(orders).to(graph.device)

    def _decode(
        self, network: Network, p: Params, a_hat: Sparse, x: Matrix, shuffles: Tensor, pairs: Tensor
    ) -> Tensor:
        rows, batches = [], pairs.split(self._batch(pairs.device), 1)
        for h, shuffle in zip(network.embed(p, a_hat, x, shuffles), shuffles, strict=True):
            anchor = h[shuffle[:1]] if self.variant == "v1" else None  # one for all pairs
            ends = ((h.index_select(0, u), h.index_select(0, v)) for u, v in batches)
            rows.append(torch.cat([network.decode(p, u, v, anchor) for u, v in ends]))
        return torch.stack(rows)

    def anchor_logits(self, data: Any) -> Tensor:
        """(anchors, pairs) logits of the pairs in `edge_label_index`; with no anchor, one row."""
        self._require_fitted()
        graph = LinkGraph(data, resolve_device(self.device))
        p, a_hat = frozen(self.params_, graph.device), normalise(graph.adjacency)
        if graph.x.shape[1] != len(p["w0"]):
            raise ValueError(f"Fitted on {len(p['w0'])} features, not {graph.x.shape[1]}.")
        network, shuffles = self._network(len(p["w0"])), self._shuffles(graph)
        return self._decode(network, p, a_hat, graph.x, shuffles, graph.pairs).cpu()

    def decision_function(self, data: Any) -> Tensor:
        """The logit of each pair's mean probability."""
        return mean_logit(self.anchor_logits(data))

    def predict(self, data: Any, rescale: bool = False) -> tuple[Tensor, Tensor]:
        """Each pair's mean probability, and its unbiased s.d., over the anchors.

        `rescale` gives G-ΔUQ's confidence in place of the mean.
        """
        return summarise(self.anchor_logits(data), rescale)


def summarise(logits: Tensor, rescale: bool = False) -> tuple[Tensor, Tensor]:
    """With μ the mean logit and s the spread, the rescaled confidence is σ(μ / (1 + eˢ))."""
    probs = logits.sigmoid()
    spread = probs.std(0) if len(probs) > 1 and probs.numel() else torch.zeros_like(probs[0])
    return (logits.mean(0) / (1 + spread.exp())).sigmoid() if rescale else probs.mean(0), spread
