"""Reading a model's outputs: logits, log-probabilities and probabilities, exact or rounded."""

import math

import pytest
import torch

from gcso.methods.calibrators.base import as_logits
from gcso.methods.checks import probability_rows

LOGITS = 2 * torch.randn(300, 7, generator=torch.Generator().manual_seed(0))
CENTRED = LOGITS - LOGITS.mean(1, keepdim=True)


@pytest.mark.parametrize("values", [[0.1, 0.5, 0.9] * 50, [0, 1] * 50, [0.2, 0.7], [0.5] * 9])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_one_column_of_few_distinct_probabilities_must_be_declared(values, shape):
    with pytest.raises(ValueError, match='input="probs"'):
        as_logits(torch.tensor(values).view(shape), "logits")


def test_after_a_fit_on_logits_a_few_may_lie_between_0_and_1():
    assert as_logits([0.25, 0.5], "logits", floor=0.0)[0].tolist() == [[0, 0.25], [0, 0.5]]
    with pytest.raises(ValueError, match='input="probs"'):
        as_logits([0.25, 0.5] * 10, "logits", floor=0.0)


@pytest.mark.parametrize("kind", ["logits", "log_probs"])
@pytest.mark.parametrize(
    ("log_probs", "tolerance"),
    [
        (LOGITS.bfloat16().log_softmax(1), 0.1),
        (LOGITS.bfloat16().log_softmax(1).float(), 0.1),
        (LOGITS.half().log_softmax(1), 0.02),
        (LOGITS.log_softmax(1).round(decimals=2), 0.01),
        (LOGITS.log_softmax(1).round(decimals=1), 0.1),
        (LOGITS.log_softmax(1).round(), 1),
    ],
)
def test_rounded_log_probabilities_are_centred_as_exact_ones_are(log_probs, tolerance, kind):
    torch.testing.assert_close(as_logits(log_probs, kind)[0], CENTRED, atol=tolerance, rtol=0)


@pytest.mark.parametrize("logits", [LOGITS, LOGITS - 20, torch.zeros(5, 2), torch.zeros(5, 300)])
def test_true_logits_keep_their_offsets(logits):
    assert torch.equal(as_logits(logits, "logits")[0], logits)


@pytest.mark.parametrize(("classes", "decimals"), [(5, 2), (40, 2), (150, 2), (1000, 3)])
def test_rounded_probabilities_over_many_classes_are_recognised(classes, decimals):
    logits = 2 * torch.randn(500, classes, generator=torch.Generator().manual_seed(0))
    rounded = logits.softmax(1).round(decimals=decimals)
    assert torch.equal(as_logits(rounded, "probs")[0].argmax(1), rounded.argmax(1))
    with pytest.raises(ValueError, match='input="probs"'):
        as_logits(rounded, "logits")


def test_rounding_excuses_only_what_it_can_cause():
    def row(*values):
        return [*values, *[0] * (20 - len(values))]

    rows = [row(0.91), row(0.89), row(0.9123456), row(0.52, 0.51), row(*[0.13] * 8), row(1.5, -0.5)]
    assert probability_rows(torch.tensor(rows)).tolist() == [True, False, False, False, True, False]


def test_a_zero_counts_as_half_of_the_least_positive_probability():
    z, floor = as_logits([[0.999, 0.001, 0]], "probs")
    assert floor == 0.0005
    assert float(z[0, 1] - z[0, 2]) == pytest.approx(math.log(2), abs=1e-5)
    assert as_logits([[1.0, 0]], "probs")[1] == 0.001
