"""A linear classifier whose leave-one-out scores cost no more than its fit."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.matrices import matmul
from gcso.methods.storage import Part

# The penalty, in units of an input's mean squared length. So it does not depend on their scale,
# and a direction must be shared by a few labelled nodes before it counts.
PENALTY = 3.0


@dataclass(eq=False)
class Ridge(Part):
    """Ridge regression onto the one-hot labels. A score of 0 is the class's share of them."""

    centre: Tensor
    coefficients: Tensor

    @staticmethod
    def fit(inputs: Tensor, labels: Labels) -> tuple["Ridge", Tensor]:
        """The classifier, and each labelled node's scores from a fit without that node.

        `inputs` has one row per labelled node. With ŷ a node's fitted value and h its leverage,
        the fit without it gives (ŷ − h y) / (1 − h).
        """
        count, onehot = len(inputs), labels.onehot
        centre, shares = inputs.mean(0), onehot.mean(0)
        inputs = inputs - centre
        gram = matmul(inputs.T, inputs).double()
        penalty = PENALTY * gram.trace() / count + 1e-9
        inverse = torch.linalg.inv(gram + penalty * torch.eye(len(gram))).float()
        coefficients = inverse @ (inputs.T @ (onehot - shares))

        leverage = (matmul(inputs, inverse) * inputs).sum(1, keepdim=True) + 1 / count
        fitted = inputs @ coefficients + shares
        without = (fitted - leverage * onehot) / (1 - leverage).clamp(min=1e-3)
        others_shares = (labels.counts - onehot) / max(count - 1, 1)
        return Ridge(centre, coefficients), without - others_shares

    def transform(self, inputs: Tensor) -> Tensor:
        return matmul(inputs, self.coefficients).sub_(self.centre @ self.coefficients)


class RidgeFit(NamedTuple):
    """A ridge regression on the labelled nodes, and what it says of each node."""

    ridge: Ridge
    scores: Tensor  # of every node
    held_out: Tensor  # of each labelled node, from a fit without it

    @staticmethod
    def of(embedded: Tensor, labels: Labels) -> "RidgeFit":
        ridge, held_out = Ridge.fit(embedded[labels.nodes], labels)
        return RidgeFit(ridge, ridge.transform(embedded), held_out)
