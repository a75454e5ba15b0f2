import pytest
import torch
from scipy.stats import binomtest, false_discovery_control
from sklearn.linear_model import LogisticRegression

import gcso
from gcso.methods.review import correction, selection
from gcso.methods.review.sample import sample_size, share_interval
from tests.graphs import planted


@pytest.fixture(scope="module")
def problem():
    data, logits = planted([400, 400, 400, 500], known=3)
    return data, logits, data.y.where(data.y >= 0, 3)


@pytest.fixture(params=[gcso.TemperatureScaling, gcso.OpenWorldCalibrator])
def review(request, problem):
    data, logits, _ = problem
    return gcso.Review(request.param().fit(logits, data), logits, data)


def test_a_hand_worked_selection():
    # One error, at 0.7, among 9. So p is 0.1 above 0.7, and 0.2 from there down.
    sample, wrong = torch.linspace(0.1, 0.9, 9), torch.arange(9) == 6
    others = torch.tensor([0.95, 0.2, 0.8, 0.75])
    least = [
        selection.least_accepted_confidence(sample, wrong, others, others > 0, a)
        for a in (0.1, 0.15, 0.2)
    ]
    assert least == pytest.approx([torch.inf, 0.75, 0.2])


@pytest.mark.parametrize("seed", range(5))
def test_selection_is_benjamini_hochberg_with_ties(seed):
    rng = torch.Generator().manual_seed(seed)
    sample, others = (torch.rand(500, generator=rng) * 20).ceil().div(20).split([200, 300])
    wrong = torch.rand(200, generator=rng) > sample
    p = (1 + (sample[wrong] >= others[:, None]).sum(1).double()) / 201
    least = selection.least_accepted_confidence(sample, wrong, others, others > 0, 0.2)
    assert (others >= least).tolist() == (false_discovery_control(p) <= 0.2).tolist()
    assert 0 < (others >= least).sum() < 300


def test_the_labels_that_a_bound_takes():
    # Three quarters of 100 flawless nodes need 1 / (n + 1) <= 0.05 * 0.75.
    assert selection.outlook(torch.ones(100), 0.05) == (100, 26)
    assert selection.outlook(torch.full((100,), 0.9), 0.05) == (0, None)


def test_intervals_are_exact_and_allow_for_skipped_nodes():
    def exact(hits):
        return binomtest(hits, 50).proportion_ci(0.9)

    assert share_interval(7, 0, 50, 10**6) == pytest.approx(exact(7))
    assert share_interval(7, 3, 50, 10**6) == pytest.approx((exact(7).low, exact(10).high))
    assert share_interval(7, 0, 50, 50) == (0.14, 0.14)
    assert share_interval(0, 0, 0, 50) == (0, 1)


@pytest.mark.parametrize(
    ("answered", "size"), [("", 0), ("....", 0), ("xxx..", 3), ("x.xx.", 4), ("xxx......x", 3)]
)
def test_the_sample_ends_where_the_reviewer_stopped(answered, size):
    assert sample_size(torch.tensor([mark == "x" for mark in answered], dtype=bool)) == size


def test_the_regression_is_scikit_learns():
    rng = torch.Generator().manual_seed(0)
    inputs = torch.randn(80, 3, generator=rng)
    hit = inputs[:, 0] > torch.randn(80, generator=rng)
    expected = LogisticRegression(C=0.2, fit_intercept=False, tol=1e-8).fit(inputs, hit).coef_[0]
    found = correction.posterior_mode(inputs, torch.zeros(80), hit, weight=0.2)
    assert found.tolist() == pytest.approx(expected, abs=1e-3)


def test_a_lower_top_probability_keeps_the_prediction():
    probs = torch.tensor([[0.7, 0.27, 0.03]] * 3).double()
    top = torch.tensor([0.9, 0.4, 0.1]).double()
    found = correction.with_top_probability(probs, torch.zeros(3).long(), top)
    expected = torch.tensor([[0.9, 0.09, 0.01], [0.4, 0.4, 0.2], [1 / 3] * 3]).double()
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    assert (found[:, :1] > found[:, 1:]).all()


def test_answers_correct_the_probabilities_and_the_share(review, problem):
    data, _, truth = problem
    before, first, second = review.predict_proba(), review.ask(60), review.ask(90)
    nodes = torch.cat([first, second])
    assert len(nodes.unique()) == 150 and data.rest[nodes].all()
    after = review.tell(nodes, truth[nodes]).predict_proba()

    rest, share = data.rest.index_fill(0, nodes, False), (truth == 3)[data.rest].float().mean()
    assert gcso.open_ece(after[rest, :3], data.y[rest], truth[rest] == 3) < 0.06
    assert review.ood_share_ == pytest.approx(float(share), abs=0.05)
    assert review.ood_share_interval_.low < share < review.ood_share_interval_.high
    right = (before[:, :3].argmax(1) == truth)[data.rest].float().mean()
    assert review.accuracy_ == pytest.approx(float(right), abs=0.05)
    assert review.accuracy_interval_.low < right < review.accuracy_interval_.high
    assert torch.equal(after[rest, :3].argmax(1), before[rest, :3].argmax(1))
    assert (after[nodes, truth[nodes]] == 1).all()
    torch.testing.assert_close(after.sum(1), torch.ones(len(after)))


@pytest.mark.parametrize("skips_its_errors", [False, True])
def test_the_mean_error_is_within_the_target(skips_its_errors, problem):
    data, logits, truth = problem
    review = gcso.Review(gcso.TemperatureScaling().fit(logits, data), logits, data)
    wrong, errors, rng = logits.argmax(1) != truth, [], torch.Generator().manual_seed(0)
    for _ in range(40):
        review.order_ = review.order_[torch.randperm(len(review.order_), generator=rng)]
        review.asked_, review.answers_ = 0, torch.full_like(truth, -1)
        review.told_.fill_(False)
        nodes = review.ask(200)
        review.tell(nodes, truth[nodes].masked_fill(wrong[nodes] & skips_its_errors, -1))
        accepted = review.accept(0.2)
        assert not accepted[review.sample_].any() and data.rest[accepted].all()
        errors.append(float(wrong[accepted].sum() / accepted.sum().clamp(min=1)))
    assert 0.1 < sum(errors) / 40 < 0.21 < 0.3 < wrong[data.rest].float().mean()


def test_picked_nodes_inform_the_probabilities_but_no_bound(review, problem):
    data, _, truth = problem
    before = review.predict_proba()
    picked = (data.rest & (truth == 3)).nonzero()[:100, 0]
    after = review.tell(picked, truth[picked]).predict_proba()
    alike = (data.rest & (truth == 3)).index_fill(0, picked, False)
    assert after[alike, 3].mean() > before[alike, 3].mean()
    assert review.ood_share_interval_ == review.accuracy_interval_ == (0, 1)
    with pytest.warns(UserWarning, match=r"no random sample.*unchecked.*about \d+ labels"):
        assert not review.accept(0.2).any()

    nodes = review.ask(100)  # the picked nodes that the draw meets count, and are not asked again
    assert not torch.isin(nodes, picked).any()
    assert len(review.tell(nodes, truth[nodes]).sample_) > 100


def test_a_saved_review_goes_on(review, problem, tmp_path):
    *_, truth = problem
    nodes = review.ask(150)
    review.tell(nodes, truth[nodes]).save(tmp_path / "review")
    loaded = gcso.load(tmp_path / "review")
    assert torch.equal(loaded.predict_proba(), review.predict_proba())
    assert torch.equal(loaded.accept(0.2), review.accept(0.2)) and review.accept(0.2).any()
    assert torch.equal(loaded.ask(10), review.ask(10))


def test_bad_answers_are_refused_and_change_nothing(review, problem):
    a, b = review.ask(2).tolist()
    for nodes, labels, message in [
        ([a, b], [0], "2 nodes, but 1"),
        ([a, b], [0, 4], "4 is no label"),
        ([a, int(problem[0].train_mask[0])], [0, 0], "train_mask"),
        ([a, -1], [0, 0], "not in the graph"),
        ([a, a], [0, 1], "two different"),
        ([True], [0], "not a mask"),
    ]:
        with pytest.raises(ValueError, match=message):
            review.tell(nodes, labels)
    assert (review.answers_ == -1).all()
    with pytest.raises(ValueError, match="fraction"):
        review.accept(5)


def test_reviewing_every_node_leaves_no_doubt(review, problem):
    data, _, truth = problem
    nodes = review.ask(10**6)
    review.tell(nodes, truth[nodes])
    share = float((truth == 3)[data.rest].double().mean())
    assert [review.ood_share_, *review.ood_share_interval_] == pytest.approx([share] * 3)
    assert "no prediction is left" in str(review.assess()) and not len(review.ask(1))


def test_answers_on_the_surest_nodes_do_not_vouch_for_the_rest(problem):
    data, logits, truth = problem
    calibrator, errors = gcso.TemperatureScaling().fit(logits, data), []
    for seed in range(8):
        review = gcso.Review(calibrator, logits, data, seed)
        nodes, surest = review.ask(200), (review.probs_.amax(1) * data.rest).topk(300).indices
        review.tell(nodes, truth[nodes]).tell(surest, truth[surest])
        wrong = (logits.argmax(1) != truth)[review.accept(0.2)]
        errors.append(float(wrong.sum()) / max(1, len(wrong)))
    assert sum(errors) / 8 < 0.2


def test_training_on_some_reviewed_nodes_gives_a_new_draw(review, problem):
    data, drawn = problem[0].clone(), review.ask(200)
    data.train_mask = torch.cat([data.train_mask, drawn[:50]])
    again = gcso.Review.from_probabilities(review.probs_, data, 3).ask(150)
    assert torch.isin(again, drawn).float().mean() < 0.3  # chance gives 0.11
