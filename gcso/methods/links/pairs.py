"""A graph with candidate pairs, checked once."""

from functools import cached_property

import torch
from torch import Tensor

from gcso.methods.checks import as_pairs, as_whole
from gcso.methods.graph import Graph


class LinkGraph(Graph):
    """A view of one part of a link split: the message graph, and the pairs to score."""

    @cached_property
    def pairs(self) -> Tensor:
        name = "edge_label_index"
        return as_pairs(self._get(name), self.num_nodes, name).to(self.device)

    @cached_property
    def labels(self) -> Tensor:
        labels = as_whole(self._get("edge_label"), "edge_label").to(self.device)
        if labels.shape != self.pairs.shape[1:] or ((labels != 0) & (labels != 1)).any():
            raise ValueError("edge_label must hold a 0 or a 1 for each pair in edge_label_index.")
        return labels.bool()

    @property
    def links(self) -> Tensor:
        return self.pairs[:, self.labels]

    def require_held_out(self, trained_on: "LinkGraph | None" = None) -> None:
        """Raise unless the pairs can show how a model does on links that it has not seen."""
        if self.labels.all() or not self.labels.any():
            raise ValueError("The validation pairs must include both links and non-links.")
        seen = {"edge_index": self.edge_index}
        if trained_on and trained_on.num_nodes == self.num_nodes:
            seen["the train part's edge_index"] = trained_on.edge_index
            seen["the train part's links"] = trained_on.links
        u, v = self.links
        for where, (source, target) in seen.items():
            keys = torch.cat([source * self.num_nodes + target, target * self.num_nodes + source])
            if leaked := int(torch.isin(u * self.num_nodes + v, keys).sum()):
                raise ValueError(
                    f"{leaked} validation links are also in {where}, where a model can see them. "
                    "Hold them out in both directions, as gcso.split_links does."
                )
