"""The two steps from evidence to log odds: a weighted sum, then a rising curve."""

from dataclasses import dataclass, replace

import scipy.optimize
import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.links.prevalence import shift_to_total
from gcso.methods.storage import Part

Columns = dict[str, Tensor]

# In the weighted sum, all non-links together count for at most this many times the links. With
# fewer, the hard ones are drowned by the easy; with more, the easy ones are ranked worse.
NON_LINK_WEIGHT = 10
RIDGE = 1.0  # the L2 penalty on standardised columns; scikit-learn's default
CONSTANT_SPREAD = 1e-9  # a column that varies less than this gets no weight
BEND_QUANTILES = (0.1, 0.3, 0.5, 0.7)  # of the links' scores, so that each piece has links to fit
SHARPNESS = 5.0  # of the corners: sharp enough for a steep piece to meet a flat one
SLOPE_PRIOR = 1.0  # the precision of a normal prior that each piece of the curve has slope 1
LEVEL_PRIOR = 0.1  # the same for its height, about that of the best straight line
TOLERANCE = 1e-12  # the search stops when a step lowers the loss by a smaller share
LEAST_SLOPE = 0.02  # above 0, so that the curve keeps the ranking


def logistic_regression(
    columns: Columns, target: Tensor, penalty: float, weight: Tensor | None = None
) -> dict[str, float]:
    """Each column's weight, and "bias", by ridge logistic regression on standardised columns.

    `target` holds each pair's chance of being a link, and `weight` how much the pair counts.
    """
    from sklearn.linear_model import LogisticRegression

    table, target = torch.stack(list(columns.values()), 1).double(), target.double()
    weight = torch.ones_like(target) if weight is None else weight.double()
    mean = weight @ table / weight.sum()
    spread = (weight @ (table - mean).square() / weight.sum()).sqrt()
    scale = spread.reciprocal().where(spread > CONSTANT_SPREAD, 0)
    # A pair enters as a link and as a non-link, in proportion to its target.
    shares = torch.stack([1 - target, target]) * weight
    label, row = shares.nonzero().T
    model = LogisticRegression(C=1 / penalty, solver="newton-cholesky", tol=1e-8)
    model.fit(((table[row] - mean) * scale).numpy(), label.numpy(), shares[label, row].numpy())
    slopes = torch.from_numpy(model.coef_[0]) * scale
    bias = float(model.intercept_[0] - mean @ slopes)
    return dict(zip(columns, slopes.tolist(), strict=True)) | {"bias": bias}


def ranking_weights(
    columns: Columns,
    labels: Tensor,
    stands_for: Tensor | None = None,
    non_link_weight: float = NON_LINK_WEIGHT,
) -> dict[str, float]:
    """Weights under which links score above non-links, both easy and hard.

    If some kinds of non-link were sampled more thinly, `stands_for` says how many each represents.
    """
    counts = torch.ones(len(labels)) if stands_for is None else stands_for
    scale = min(1.0, non_link_weight * int(labels.sum()) / float(counts[~labels].sum()))
    return logistic_regression(columns, labels, RIDGE, torch.where(labels, 1.0, scale * counts))


def weighted_sum(weights: dict[str, float], columns: Columns) -> Tensor:
    """(pairs,) scores, in float64."""
    terms = (weights[name] * column.double() for name, column in columns.items())
    return sum(terms, torch.tensor(weights["bias"], dtype=torch.float64))


@dataclass(eq=False)
class RisingCurve(Part):
    """From a score s to log odds: straight pieces with rounded corners.

        g(s) = bias + slope₀ s + Σₖ (slopeₖ − slopeₖ₋₁) softplus(β (s − bendₖ)) / β

    Where links are rare, the top piece decides everything, and its slope is seldom the middle's.
    """

    bends: Tensor
    slopes: Tensor
    bias: float
    sharpness: float = SHARPNESS  # β

    def __call__(self, score: Tensor) -> Tensor:
        return _pieces(score, self.bends, self.sharpness) @ self.slopes + self.bias

    def shifted(self, log_odds: float) -> "RisingCurve":
        return replace(self, bias=self.bias + log_odds)

    @staticmethod
    def fit(
        score: Tensor, labels: Tensor, weight: Tensor | None = None, labelled_share: float = 1.0
    ) -> "RisingCurve":
        """By maximum likelihood, where P(label 1) = labelled_share · σ(g(s)).

        A share below 1 says that the other links are among the pairs too, labelled 0. The curve
        still gives the log odds of being a link (Elkan and Noto's positive-unlabelled model).
        """
        weight = torch.ones_like(score) if weight is None else weight.double()
        bends = score[labels].quantile(score.new_tensor(BEND_QUANTILES))
        pieces = _pieces(score, bends, SHARPNESS)
        centre = pieces[labels].mean(0)  # the search is quicker about the links' own scores
        pieces = pieces - centre
        log_unlabelled_share = score.new_tensor(1 - labelled_share).log()

        # The likelihood is flat where every pair is surely a link, and a search that strays there
        # stays. So it starts from a straight line that forecasts the right number of links.
        links = float(weight[labels].sum()) / labelled_share
        level = shift_to_total(pieces.sum(1), links, weight=weight)
        start = score.new_tensor([1.0] * len(centre) + [level])
        precision = score.new_tensor([SLOPE_PRIOR] * len(centre) + [LEVEL_PRIOR])

        def loss_and_gradient(values: object) -> tuple[float, object]:
            parameters = torch.tensor(values, requires_grad=True)
            g = pieces @ parameters[:-1] + parameters[-1]  # the slopes, and then the level
            # With c the labelled share, P(1) ∝ e^g / (1 + e^g), and
            # P(0) = (1 + (1 − c) e^g) / (1 + e^g).
            log_numerator = torch.where(labels, g, F.softplus(g + log_unlabelled_share))
            log_likelihood = weight @ (log_numerator - F.softplus(g))
            loss = precision @ (parameters - start).square() / 2 - log_likelihood
            return loss.item(), torch.autograd.grad(loss, parameters)[0].numpy()

        with torch.enable_grad():
            found = scipy.optimize.minimize(
                loss_and_gradient,
                start.numpy(),
                jac=True,
                method="L-BFGS-B",
                bounds=[(LEAST_SLOPE, None)] * len(centre) + [(None, None)],
                options={"ftol": TOLERANCE},
            )
        slopes = torch.from_numpy(found.x[:-1])
        return RisingCurve(bends, slopes, float(found.x[-1] - centre @ slopes))


def _pieces(score: Tensor, bends: Tensor, sharpness: float) -> Tensor:
    """(pairs, bends + 1): how much of each score lies in each piece. A row sums to its score."""
    beyond = torch.cat([score[:, None], F.softplus(score[:, None] - bends, sharpness)], 1)
    return beyond - F.pad(beyond[:, 1:], (0, 1))
