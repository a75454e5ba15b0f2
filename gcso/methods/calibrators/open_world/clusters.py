"""Soft clusters of the embedding, found without any label. They let a linear score bend."""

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
    def fit(embedded: Tensor) -> "Clusters":
        """By spherical k-means, on a sample of the nodes."""
        sample = F.normalize(embedded[torch.randperm(len(embedded))[:SAMPLE]])
        starts = [sample[torch.randperm(len(sample))[:size]] for size in SIZES]
        centres, sizes = torch.cat(starts), [len(start) for start in starts]
        for _ in range(STEPS):  # all clusterings take each step together
            closeness = matmul(centres, sample.T).split(sizes)
            members = torch.cat([part == part.amax(0) for part in closeness]).float()
            # The small remainder of the old centre keeps an empty cluster in its place.
            centres = F.normalize(matmul(members, sample) + 1e-6 * centres)
        return Clusters(centres, sizes)

    def transform(self, embedded: Tensor) -> Tensor:
        """(nodes, clusters): memberships that sum to 1, with an equal part in each clustering."""
        length = embedded.norm(dim=1, keepdim=True).clamp(min=1e-12)
        closeness = matmul(embedded, self.centres.T).mul_(SHARPNESS / length)
        memberships = [part.softmax(1) for part in closeness.split(self.sizes, 1)]
        return torch.cat(memberships, 1).div_(len(self.sizes))
