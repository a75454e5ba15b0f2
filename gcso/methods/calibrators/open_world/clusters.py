"""Soft clusters of the embedding, found without any label. They let a linear score bend."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.matrices import matmul
from gcso.methods.storage import Part

# Several clusterings, from about the size of a class to that of a topic. No one of them is right.
SIZES = (8, 12, 18, 27)
SAMPLE, STEPS = 3000, 6  # k-means need not converge: the clusterings are averaged
SHARPNESS = 10  # a cosine that is 0.1 higher makes a cluster e times as likely


@dataclass(eq=False)
class Clusters(Part):
    centres: Tensor
    sizes: list[int]

    @staticmethod
    def fit(embedded: Tensor, sizes: Sequence[int] = SIZES) -> "Clusters":
        """One clustering of each size, by spherical k-means on a sample of the nodes."""
        sample = F.normalize(embedded[torch.randperm(len(embedded))[:SAMPLE]])
        starts = [sample[torch.randperm(len(sample))[:size]] for size in sizes]
        found = [len(start) for start in starts]
        return Clusters(refine(torch.cat(starts), sample, found), found)

    def transform(self, embedded: Tensor) -> Tensor:
        """(nodes, clusters): memberships that sum to 1, with an equal part in each clustering."""
        length = embedded.norm(dim=1, keepdim=True).clamp(min=1e-12)
        closeness = matmul(embedded, self.centres.T).mul_(SHARPNESS / length)
        for clustering in closeness.split(self.sizes, 1):
            clustering[:] = clustering.softmax(1)
        return closeness.div_(len(self.sizes))


def refine(centres: Tensor, points: Tensor, sizes: list[int]) -> Tensor:
    """Steps of spherical k-means, for several clusterings whose centres are stacked."""
    for _ in range(STEPS):
        closeness = matmul(centres, points.T).split(sizes)
        members = torch.cat([part == part.amax(0) for part in closeness]).float()
        # The small remainder of the old centre keeps an empty cluster in its place.
        centres = F.normalize(matmul(members, points) + 1e-6 * centres)
    return centres
