"""The labels that every part learns from."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.temperature import fit_temperature
from gcso.methods.graph import Graph

SURE = 0.5  # a model vouches for a node if it gives one class more than all the others together


@dataclass(eq=False)
class Labels:
    """`nodes` have the classes `y`. The model did not train on those in the mask `is_val`."""

    nodes: Tensor
    y: Tensor
    is_val: Tensor
    num_classes: int
    num_nodes: int

    @staticmethod
    def of(z: Tensor, graph: Graph) -> "Labels":
        """The train and validation labels, with stand-ins for any class that has none.

        A class that the model predicts is a known class. With no label it would look unknown, so a
        random draw of the nodes that the model puts in it stands in for its labels. The draw is
        from the surer half, since the other half is where unknown nodes end up.
        """
        nodes, y = graph.labelled, graph.y[graph.labelled]
        is_val = torch.isin(nodes, graph.val)
        counts, val_share = y.bincount(minlength=z.shape[1]), is_val.float().mean()
        if not counts.all():
            temperature = fit_temperature(z[graph.val], graph.y[graph.val])
            confidence, predicted = (z / temperature).softmax(1).max(1)
            vouched = (confidence > SURE) & (graph.y < 0)
            for label in (counts == 0).nonzero()[:, 0]:
                pool = (vouched & (predicted == label)).nonzero()[:, 0]
                pool = pool[confidence[pool].argsort(descending=True)[: len(pool) // 2]]
                wanted = min(int(counts[counts > 0].median()), len(pool) // 2)
                drawn = pool[torch.randperm(len(pool))[:wanted]]
                nodes, y = torch.cat([nodes, drawn]), torch.cat([y, predicted[drawn]])
                is_val = torch.cat([is_val, torch.arange(wanted) < val_share * wanted])
        return Labels(nodes, y, is_val, z.shape[1], len(z))

    @cached_property
    def val(self) -> Tensor:
        return self.nodes[self.is_val]

    @cached_property
    def val_y(self) -> Tensor:
        return self.y[self.is_val]

    @cached_property
    def unlabelled(self) -> Tensor:
        """A mask over all nodes."""
        return torch.ones(self.num_nodes, dtype=torch.bool).index_fill_(0, self.nodes, False)

    @cached_property
    def onehot(self) -> Tensor:
        return F.one_hot(self.y, self.num_classes).float()

    @cached_property
    def counts(self) -> Tensor:
        return self.onehot.sum(0)

    def class_means(self, values: Tensor) -> Tensor:
        """(classes, width), from one row per labelled node; 0 for a class with no label."""
        return self.onehot.T @ values / self.counts.clamp(min=1)[:, None]
