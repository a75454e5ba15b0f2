"""E-ΔUQ (Trivedi, Koutra and Thiagarajan, 2024): link uncertainty from random anchors."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.checks import require_at_least, require_choice
from gcso.methods.links.negatives import NonEdges
from gcso.methods.links.network import DECODERS, VARIANTS, Network, name_in_format_1
from gcso.methods.links.pairs import LinkGraph
from gcso.methods.links.reconstruction import ReconstructionLoss, without_rows
from gcso.methods.models.training import Adam, train
from gcso.methods.runtime import Device, predicting, resolve_device, seeded
from gcso.methods.storage import Estimator

VALIDATE_EVERY = 5  # epochs; a check runs every anchor, so it costs as much as an epoch
BATCH_SIZE = 2**16  # pairs; a learned decoder then holds some 100 MB


@dataclass(eq=False)
class EdgeDeltaUQ(Estimator):
    """A link predictor whose spread over random anchors tells how unsure it is.

    A GCN embeds the nodes, and a decoder scores pairs of embeddings. One layer reads [h − c ‖ c]
    in place of h, where the anchor c is a random node's h. Each anchor gives another prediction,
    as the members of an ensemble would. Edges are taken as undirected.

    A fitted model applies to a changed graph with like features. Nodes that have no features get
    one-hot ones, and the model then applies only to those nodes.

    Args:
        variant: "vanilla" has no anchor. "v1" anchors in the decoder, and "v2" in the encoder.
            "v3" is v2, trained jointly to reconstruct the features of masked nodes.
            "v1-unanchored" is v1's control: its head and scaled embeddings, with no anchor.
        seed: Fixes the first weights, the negatives and the anchors.
        decoder: "dot" is ⟨h_i, h_j⟩. "linear" and "mlp" are learned heads on h_i ⊙ h_j, and
            "concat" is an MLP on h_i ‖ h_j, averaged over both orders. v1's anchor needs a
            learned head, so its "dot" form is "linear".
        hidden: The width of each GCN layer.
        depth: How many layers precede the anchor in v2 and v3; 0 anchors the features.
        anchors: K, the number of anchors that predictions average over.
        epochs: The most epochs to train for. The weights with the best validation AUROC are kept.
        patience: Training stops this many epochs after the best one.
        lr: Adam's learning rate.
        mask_rate: The share of nodes whose features v3 masks in each epoch.
        reconstruction: The weight of v3's reconstruction loss.
        batch_size: How many pairs are scored at once. It bounds memory, and changes no result.
        device: "auto", "cpu" or "cuda".

    Attributes:
        params_: The network's `state_dict`, on the CPU.

    Example:
        >>> train, val, test = gcso.split_links(data)
        >>> mean, spread = gcso.EdgeDeltaUQ("v2").fit(train, val).predict(test)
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

    def fit(self, train_data: Any, val_data: Any) -> Self:
        """Train on the first part of `split_links`, and stop on the second.

        Args:
            train_data: A graph whose labelled pairs include the links to learn. Its non-links are
                not used, since each epoch draws new ones.
            val_data: A graph with held-out links and non-links.
        """
        self._check_settings()
        device = resolve_device(self.device)
        with seeded(self.seed, device):
            graph, held_out = LinkGraph(train_data, device), LinkGraph(val_data, device)
            held_out.require_held_out(graph)
            network = self._train(graph, held_out)
        self.params_ = {name: value.cpu() for name, value in network.state_dict().items()}
        self.from_format_1_ = False
        return self

    def anchor_logits(self, data: Any) -> Tensor:
        """The (anchors, pairs) logits under each anchor; one row if the variant has none.

        Args:
            data: A graph, with the pairs to score in `edge_label_index`. No label is read.
        """
        self._require_fitted()
        with predicting():
            device = resolve_device(self.device)
            graph = LinkGraph(data, device, assume_directed=self.from_format_1_)
            network = self._fitted_network(graph)
            shuffles = self._fixed_shuffles(network, graph)
            logits = self._logits(
                network, graph, graph.pairs, shuffles, one_anchor_for_all=self.from_format_1_
            )
            return logits.cpu()

    def decision_function(self, data: Any) -> Tensor:
        """The (pairs,) logit of each pair's mean probability, as the link calibrators take it.

        Args:
            data: A graph, with the pairs to score in `edge_label_index`.
        """
        with predicting():
            return mean_logit(self.anchor_logits(data))

    def predict(self, data: Any, rescale: bool = False) -> tuple[Tensor, Tensor]:
        """Each pair's mean probability over the anchors, and its unbiased s.d.; both (pairs,).

        Args:
            data: A graph, with the pairs to score in `edge_label_index`.
            rescale: Give G-ΔUQ's confidence in place of the mean.
        """
        with predicting():
            return summarise(self.anchor_logits(data), rescale)

    def _check_settings(self) -> None:
        require_choice(self.variant, VARIANTS, "variant")
        require_choice(self.decoder, DECODERS, "decoder")
        if not isinstance(self.hidden, Sequence) or not self.hidden:
            raise ValueError(
                f"hidden must list a width per layer, as (128, 64), not {self.hidden}."
            )
        if self.variant in ("v2", "v3"):
            require_choice(self.depth, range(len(self.hidden)), "depth")
        if not 0 <= self.mask_rate < 1:
            raise ValueError(f"mask_rate must be a share below 1, not {self.mask_rate}.")
        require_at_least(2, anchors=self.anchors)

    def _network(self, features: int) -> Network:
        return Network([features, *self.hidden], self.variant, self.decoder, self.depth)

    def _fitted_network(self, graph: LinkGraph) -> Network:
        self._check_settings()
        fitted, given = len(self.params_["encoder.layers.0.weight"]), graph.model_input.shape[1]
        if given != fitted:
            raise ValueError(
                f"Fitted on {fitted} features, not {given}. Each node that has no features counts "
                "as one, so the number of such nodes cannot change."
            )
        network = self._network(fitted)
        network.load_state_dict(self.params_, assign=True)
        return network.to(graph.device)

    def _train(self, graph: LinkGraph, held_out: LinkGraph) -> Network:
        # Weights are drawn on the CPU, so that a seed starts the same on every device. Every
        # variant draws v3's too, so that v2 and v3 go on from one random state.
        features = graph.model_input.shape[1]
        network = self._network(features)
        network.reset_parameters()
        side_task = ReconstructionLoss(features, self.hidden[-1])
        learned = list(torch.nn.ModuleList([network, side_task]).to(graph.device).parameters())
        optimiser = Adam(learned, self.lr)

        links = graph.links
        non_edges = NonEdges(torch.cat([graph.edge_index, links], 1), graph.node_type)
        if not links.numel() or not non_edges.count:
            raise ValueError("Training needs at least one link, and one pair that is not a link.")
        val_pairs = torch.cat([held_out.non_links, held_out.links], 1)
        val_counts = [held_out.non_links.shape[1], held_out.links.shape[1]]
        val_shuffles = self._fixed_shuffles(network, graph)

        def step() -> None:
            optimiser.zero_grad()
            self._loss(network, side_task, graph, non_edges).backward()
            optimiser.step()

        def validate() -> Tensor:
            scores = mean_logit(self._logits(network, graph, val_pairs, val_shuffles))
            return misranked_share(*scores.split(val_counts))

        train(
            step,
            validate,
            learned,
            epochs=self.epochs,
            patience=self.patience,
            every=VALIDATE_EVERY,
        )
        return network

    def _loss(
        self, network: Network, side_task: ReconstructionLoss, graph: LinkGraph, non_edges: NonEdges
    ) -> Tensor:
        """Cross-entropy on the links and as many fresh non-links; for v3, plus the side task."""
        nodes, device, x = graph.num_nodes, graph.device, graph.model_input
        shuffles = masked = anchors = None
        if network.anchors_nodes:
            shuffles = torch.rand(1, nodes, device=device).argsort()
        if self.variant == "v3":
            masked = torch.rand(nodes, device=device) < self.mask_rate
        visible = x if masked is None else without_rows(x, masked)
        (h,) = network.embed(visible, graph.a_hat, shuffles)

        count = graph.links.shape[1]
        pairs = torch.cat([graph.links, non_edges.sample(count)], 1)
        target = torch.cat([h.new_ones(count), h.new_zeros(count)])
        if network.anchors_pairs:
            anchors = torch.randint(nodes, (2 * count,), device=device)
        loss = F.binary_cross_entropy_with_logits(network.decoder(h, pairs, anchors), target)
        return loss if masked is None else loss + self.reconstruction * side_task(h, x, masked)

    def _fixed_shuffles(self, network: Network, graph: LinkGraph) -> Tensor:
        """The anchors of prediction: (K, nodes) shuffles of the nodes, fixed by the seed."""
        rng = torch.Generator().manual_seed(int(self.seed))
        count = self.anchors if network.anchors_nodes or network.anchors_pairs else 1
        orders = [torch.randperm(graph.num_nodes, generator=rng) for _ in range(count)]
        return torch.stack(orders).to(graph.device)

    def _logits(
        self,
        network: Network,
        graph: LinkGraph,
        pairs: Tensor,
        shuffles: Tensor,
        one_anchor_for_all: bool = False,
    ) -> Tensor:
        """(shuffles, pairs) logits."""

        def decode(h: Tensor, shuffle: Tensor | None = None) -> Tensor:
            logits = []
            for batch in pairs.split(self.batch_size or BATCH_SIZE, 1):
                anchors = None
                if shuffle is not None:
                    anchors = shuffle[:1] if one_anchor_for_all else pair_anchors(batch, shuffle)
                logits.append(network.decoder(h, batch, anchors))
            return torch.cat(logits)

        embeddings = network.embed(graph.model_input, graph.a_hat, shuffles)
        if network.anchors_pairs:
            (h,) = embeddings
            return torch.stack([decode(h, shuffle) for shuffle in shuffles])
        return torch.stack([decode(h) for h in embeddings])

    def _migrate(self, version: int) -> None:
        if version == 1:
            names = self._network(len(self.params_["w0"])).state_dict()
            self.params_ = {name: self.params_[name_in_format_1(name)] for name in names}
            # To give the answers that it gave, such a model reads one-way edges as they are, and
            # its v1 predicts with one anchor for all pairs.
            self.from_format_1_ = True


def pair_anchors(pairs: Tensor, shuffle: Tensor) -> Tensor:
    """A random node for each pair, whatever the order of its ends and the other pairs listed."""
    return shuffle[pairs.sum(0) % len(shuffle)]


def misranked_share(non_links: Tensor, links: Tensor) -> Tensor:
    """1 − AUROC of these scores, with ties as errors. It stays on the device, for CUDA graphs."""
    outscored = torch.searchsorted(non_links.sort().values, links)
    return 1 - outscored.float().mean() / len(non_links)


def mean_logit(logits: Tensor) -> Tensor:
    """The logit of the mean probability over anchors, without rounding to 0 or 1."""
    return F.logsigmoid(logits).logsumexp(0) - F.logsigmoid(-logits).logsumexp(0)


def summarise(logits: Tensor, rescale: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and spread s of the probabilities that (anchors, pairs) logits give.

    With `rescale`, G-ΔUQ's confidence σ(μ / (1 + eˢ)) replaces the mean; μ is the mean logit.
    """
    probs = logits.sigmoid()
    spread = probs.std(0) if len(probs) > 1 and probs.numel() else torch.zeros_like(probs[0])
    if rescale:
        return (logits.mean(0) / (1 + spread.exp())).sigmoid(), spread
    return probs.mean(0), spread
