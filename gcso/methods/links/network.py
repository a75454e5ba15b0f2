"""E-ΔUQ's network: an encoder and a decoder, put together for each variant."""

from collections.abc import Iterator, Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.links.decoders import ConcatDecoder, DotDecoder, LinearDecoder, MLPDecoder
from gcso.methods.links.encoder import Encoder
from gcso.methods.matrices import Matrix, Sparse

VARIANTS = ("vanilla", "v1", "v2", "v3", "v1-unanchored")
DECODERS = ("dot", "linear", "mlp", "concat")

# An anchor c in the decoder adds noise of size ‖c‖² to a product of two embeddings. So v1 centres
# its embeddings and gives them all this length, which makes that term constant.
RADIUS = 2.0


class Network(nn.Module):
    """Its parameters are empty until `reset_parameters` or `load_state_dict` fills them.

    Args:
        widths: The number of features, then the width of each GCN layer.
        variant, decoder, depth: As for `EdgeDeltaUQ`.
    """

    def __init__(self, widths: Sequence[int], variant: str, decoder: str, depth: int) -> None:
        super().__init__()
        self.anchors_nodes = variant in ("v2", "v3")
        self.anchors_pairs = variant == "v1"
        self.scaled = variant in ("v1", "v1-unanchored")
        self.encoder = Encoder(widths, depth if self.anchors_nodes else None)
        self.decoder = self._decoder(decoder, widths[-1])

    def _decoder(self, name: str, width: int) -> DotDecoder | LinearDecoder | MLPDecoder:
        if name == "mlp":
            return MLPDecoder(width, self.anchors_pairs)
        if name == "concat":
            return ConcatDecoder(width, self.anchors_pairs)
        if self.scaled:  # the bias starts by cancelling ‖c‖²
            return LinearDecoder(width, self.anchors_pairs, initial_bias=-(RADIUS**2))
        return DotDecoder() if name == "dot" else LinearDecoder(width, False, initial_bias=0.0)

    def reset_parameters(self) -> None:
        self.encoder.reset_parameters()
        self.decoder.reset_parameters()

    def embed(self, x: Matrix, a_hat: Sparse, shuffles: Tensor | None) -> Iterator[Tensor]:
        """(nodes, width) embeddings: a set for each shuffle if nodes are anchored, or else one."""
        for h in self.encoder(x, a_hat, shuffles):
            yield RADIUS * F.normalize(h - h.mean(0)) if self.scaled else h


def name_in_format_1(name: str) -> str:
    """What format-1 files call the parameter that has this name in a network's `state_dict`."""
    *module, parameter = name.split(".")
    if parameter == "anchor_weight":
        return "anchor"
    if module[0] == "encoder":
        return {"weight": "w", "bias": "b"}[parameter] + module[-1]
    names = {"weight": "pair", "bias": "pair_bias", "output_weight": "out", "output_bias": "bias"}
    return names[parameter]
