"""A few coordinates for each node, in which nodes of one class lie close. They read no label."""

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.open_world.embedding import NODES_PER_THREAD, Embedding
from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.embedding import PrincipalAxes
from gcso.methods.graph import Graph
from gcso.methods.matrices import Dense
from gcso.methods.runtime import threads_for

WIDTH = 32  # groups were found no better with four times as many
SAMPLE = 3000  # nodes are enough to weigh the views, and to find their leading axes


def coordinates(probs: Tensor, graph: Graph) -> Tensor:
    """(nodes, at most WIDTH), of length 1, with the axes in order of their variance.

    This is a narrow version of the open-world calibrator's embedding. Each of its views is
    weighted by how well it explains the predictions, so useless features drop out.

    Args:
        probs: (nodes, K + 1).
        graph: Their graph, on the CPU.
    """
    nodes = torch.randperm(len(probs))[:SAMPLE]
    predicted = probs[nodes].argmax(1)
    stand_ins = Labels(nodes, predicted, torch.zeros_like(nodes).bool(), probs.shape[1], len(probs))
    with threads_for(len(probs) / NODES_PER_THREAD):
        _, embedded = Embedding.fit(graph, stand_ins, width=WIDTH)
    axes = PrincipalAxes.fit(Dense(embedded.all[nodes]), WIDTH)
    return F.normalize(axes.transform(Dense(embedded.all)))
