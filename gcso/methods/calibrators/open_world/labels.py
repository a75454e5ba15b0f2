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
    """`nodes` have the classes `y`. The model did not train on those in the mask `is_val`.

    `unchecked` lists the classes that have no validation node of their own.
    """

    nodes: Tensor
    y: Tensor
    is_val: Tensor
    num_classes: int
    num_nodes: int
    unchecked: tuple[int, ...] = ()

    @staticmethod
    def of(z: Tensor, graph: Graph) -> "Labels":
        """The train and validation labels, with stand-ins for those that a class lacks.

        A class that the model predicts is a known class. With no label it would look unknown, and
        with no validation node it would look extinct. So nodes that the model puts in it stand in.
        """
        nodes, y, classes = graph.labelled, graph.y[graph.labelled], z.shape[1]
        is_val = torch.isin(nodes, graph.val)
        in_train, in_val = (y[part].bincount(minlength=classes) for part in (~is_val, is_val))
        if in_val.all():
            return Labels(nodes, y, is_val, classes, len(z))

        probs = (z / fit_temperature(z[graph.val], graph.y[graph.val])).softmax(1)
        val_share = float(is_val.float().mean())
        usual_count = (in_train + in_val)[in_val > 0].median()
        val_per_train = in_val.sum() / in_train[in_val > 0].sum().clamp(min=1)
        unchecked = tuple((in_val == 0).nonzero()[:, 0].tolist())
        for label in unchecked:
            candidates = _vouched_for(probs[:, label] * (graph.y < 0))
            if in_train[label]:
                drawn = candidates[: int(val_per_train * in_train[label])]
                drawn_is_val = torch.ones(len(drawn), dtype=torch.bool)
            else:
                drawn = candidates[:usual_count]
                drawn_is_val = torch.arange(len(drawn)) < val_share * len(drawn)
            nodes, y = torch.cat([nodes, drawn]), torch.cat([y, torch.full_like(drawn, label)])
            is_val = torch.cat([is_val, drawn_is_val])
        return Labels(nodes, y, is_val, classes, len(z), unchecked)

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


def _vouched_for(p: Tensor) -> Tensor:
    """Nodes that may stand in for a class, in random order, given each node's probability of it.

    They come from the surer half, since the other half is where unknown nodes end up. Half of
    those are left unlabelled, for the labels to be compared with.
    """
    vouched = (p > SURE).nonzero()[:, 0]
    surer = vouched[p[vouched].argsort(descending=True)[: len(vouched) // 2]]
    return surer[torch.randperm(len(surer))[: len(surer) // 2]]
