"""The four answers that a report opens with. The first sentence of each is the answer itself."""

import numpy as np

from gcso.methods import metrics
from gcso.methods.calibrators.open_world import OpenWorldCalibrator
from gcso.methods.review.groups import NO_GROUP
from gcso.methods.review.sample import Interval, share_interval
from gcso.own_graph.report.tables import disputed, named
from gcso.own_graph.result import FEWEST_TO_JUDGE, REVIEW, Check, Findings
from gcso.own_graph.wording import counted, listed

MANY = 10**12  # a population so large that the checked rows are no part of it
OVERRULED = 0.25  # of the predictions; a good model has under a tenth changed
WORSE_ECE = 0.02  # a smaller rise is not worth an alarm
LOW_RECALL, FEWEST_FOR_RECALL = 0.5, 10
SURE = 3  # standard errors, which a useless model passes once in a thousand times


def trust(found: Findings) -> list[str]:
    """Can I trust this model?"""
    check, review = found.check, found.review
    said = [_verdict(found)]
    if len(review.sample_):
        said.append(
            f"Going by {counted(review.sample_, 'node')} drawn at random, {review.accuracy_:.0%} "
            f"of the predictions for unlabelled nodes are right {_shown(review.accuracy_interval_)}"
            ". A prediction on a node of no known class counts as wrong."
        )
    if check is None:
        return said
    said.append(
        f"On {len(check.y):,} {check.source}, it is right {check.right.mean():.0%} of the time "
        f"{_shown(_interval(check.right))}. Always guessing the commonest class would be right "
        f"{_guessing(check):.0%} of the time."
    )
    return [*said, *_overruled(found), *_missed_classes(found, check), *_about_ece(check)]


def _verdict(found: Findings) -> str:
    check, acceptance = found.check, found.acceptance
    if accepted := int(acceptance.accepted.sum()):
        return (
            f'Yes, where predictions.csv says "accept". That is {accepted:,} new predictions, of '
            f"which at most {100 * acceptance.max_error:g}% are expected to be wrong."
        )
    if not acceptance.open_nodes:
        return "There is nothing left to trust it with: every node has a label or was reviewed."
    if check is None or len(check.y) < FEWEST_TO_JUDGE:
        return "There are too few labels to tell. Review a random sample to find out."
    if not _beats_chance(check):
        return "No. It does no better than guessing. Check that the labels belong to these nodes."
    if acceptance.sample_size:
        return f"Not at {100 * acceptance.max_error:g}% error, as far as your review can show."
    return (
        "Not yet. It does better than guessing on nodes that have labels, but nobody has checked "
        "it on the others."
    )


def _beats_chance(check: Check) -> bool:
    """By its accuracy or, since a rare class may never be predicted, by how it ranks the nodes."""
    if _interval(check.right).low > _guessing(check):
        return True
    probs = check.after.numpy()
    gains = (probs - probs.mean(0))[np.arange(len(check.y)), check.y]
    shares = np.bincount(check.y, minlength=probs.shape[1]) / len(check.y)
    gains -= (probs - probs.mean(0)) @ shares  # so that each is 0 on average for a random label
    return bool(gains.mean() > SURE * gains.std() / np.sqrt(len(gains)))


def _overruled(found: Findings) -> list[str]:
    check, fit = found.check, found.fit
    predicted = fit.probs[:, : len(found.graph.classes)].argmax(1)
    changed = float((predicted != fit.logits.argmax(1)).float().mean())
    if changed < OVERRULED or check is None:
        return []
    return [
        f"The model itself was overruled on {changed:.0%} of the nodes. Alone, it is right "
        f"{metrics.accuracy(check.before, check.y):.0%} of the time. The figures here are those of "
        "the calibrator, which also learns from the labels, the features and the edges."
    ]


def _missed_classes(found: Findings, check: Check) -> list[str]:
    counts = np.bincount(check.y)
    recall = np.bincount(check.y, check.right) / counts.clip(1)
    low = np.flatnonzero((recall < LOW_RECALL) & (counts >= FEWEST_FOR_RECALL))
    names = [f"{found.graph.classes[k]} ({recall[k]:.0%})" for k in low[recall[low].argsort()]]
    return [f"It finds fewer than half of the nodes of: {listed(names)}."] if names else []


def _about_ece(check: Check) -> list[str]:
    before, after = metrics.ece(check.before, check.y), metrics.ece(check.after, check.y)
    floor = metrics.noise_floor(check.after.amax(1))
    said = (
        f"Its confidence is off by {100 * after:.1f} points on average, against {100 * before:.1f} "
        f"before calibration. Chance alone gives about {100 * floor:.1f} on so many rows."
    )
    if after > max(before, floor) + max(WORSE_ECE, floor):
        said += (
            " So calibration made it worse on these rows. They may be unlike the validation rows. "
            "Do not rely on the probabilities until you have reviewed a random sample."
        )
    return [said]


def unknowns(found: Findings) -> list[str]:
    """How many nodes are of no known class?"""
    calibrator, review, total = found.fit.calibrator, found.review, int(found.unlabelled.sum())
    open_world = calibrator if isinstance(calibrator, OpenWorldCalibrator) else None
    if not total:
        return ["None: every node has a label."]
    if len(review.sample_):
        return [
            _share(review.ood_share_, total, review.ood_share_interval_),
            f"That rests on the {counted(review.sample_, 'node')} drawn at random, so it holds "
            "however the other labels were chosen.",
            *_flagged(found),
        ]
    if found.fit.probs.shape[1] == len(found.graph.classes):
        return [
            "This method cannot say, since it takes every node to be of a known class. Reviewing "
            "a random sample would tell."
        ]
    if open_world and open_world.closed_world_:
        return [
            "There are too few unlabelled or labelled nodes to judge. They were calibrated as in "
            "a closed world, and p_unknown is 0."
        ]
    fitted_here = open_world if found.fit.is_new else None
    interval = Interval(*fitted_here.ood_share_interval_) if fitted_here else None
    share = review.ood_share_
    return [
        _share(interval.clip(share) if interval else share, total, interval),
        "That is unchecked: labelled nodes are all of known classes, so it cannot be checked from "
        "them. A review would settle it.",
        *(_about_bias(fitted_here) if fitted_here else []),
        *_flagged(found),
    ]


def _share(share: float, total: int, interval: Interval | None) -> str:
    return (
        f"About {share * total:,.0f} of the {total:,} nodes outside train and val, or {share:.0%}"
        + (f" {_shown(interval)}." if interval else ".")
    )


def _about_bias(calibrator: OpenWorldCalibrator) -> list[str]:
    """If the labels look biased: that they do, and what was done about it."""
    if not calibrator.labels_look_biased_:
        return []
    finding = (
        "The labels look biased: they are not a random sample of each class. They may come from "
        "the busiest nodes, or from one region or period."
    )
    if calibrator.labels == "random":
        return [
            finding,
            "Nothing was done about that, because they were declared random, so the share above "
            "may be far too high. Run again without --labels random.",
        ]
    return [
        finding,
        f"About {calibrator.unfamiliar_share_:.0%} of the unlabelled nodes are unlike any labelled "
        "one, and that alone was not taken for unknown. The interval allows for the bias, and "
        "confidence was adjusted away from the labels.",
    ]


def _flagged(found: Findings) -> list[str]:
    """How many nodes have "unknown" as their likeliest column, and what the labels say of that."""
    graph, flagged = found.graph, found.group_of != NO_GROUP
    said = [f'The likeliest outcome is "unknown" for {counted(int(flagged.sum()), "node")}.']
    # A node with an answer is certain, so it would flatter these figures.
    known, unknown = graph.test & (graph.y >= 0) & ~found.answered, graph.unknown & ~found.answered
    if known.any():
        said.append(
            f"That wrongly includes {flagged[known].sum():,} of the {known.sum():,} test rows "
            "of known classes."
        )
    if unknown.any():
        said.append(
            f"It rightly includes {flagged[unknown].sum():,} of the {unknown.sum():,} nodes "
            "marked as unknown."
        )
    if unknown.any() and known.any():
        area = metrics.auroc(found.p_unknown[known | unknown], unknown[known | unknown])
        said.append(f"Against those rows, p_unknown has an AUROC of {area:.1%}.")
    if (unknown & graph.test).any():
        rows = known | (unknown & graph.test)
        confidence, right = found.confidence[rows], (found.prediction == graph.y)[rows]
        said.append(
            f"Over all {rows.sum():,} test rows, with every prediction on an unknown node wrong, "
            f"the ECE is {metrics.reliability(confidence, right).error:.1%} (noise floor "
            f"{metrics.noise_floor(confidence):.1%})."
        )
    return [" ".join(said)]


def first_look(found: Findings) -> list[str]:
    """What do I look at first?"""
    said = []
    if found.groups:
        largest = found.groups[0]
        said += [
            f"The largest group of unknown nodes, which may be a new class. It has "
            f"{counted(largest.size, 'node')}, and most resembles "
            f"{found.graph.classes[largest.nearest_class]}.",
            f"Typical members are {listed([named(found, node) for node in largest.typical[:3]])}. "
            f"The report describes {'it' if len(found.groups) == 1 else 'each group'}.",
        ]
    if count := int(disputed(found).sum()):
        said.append(
            f"The {counted(count, 'labelled node')} for which the model is sure of another class. "
            "The report lists the clearest, which may be mislabelled."
        )
    return said or [
        "The least certain predictions, which the report lists. No group of unknown nodes stands "
        "out, and no label is in doubt."
    ]


def next_step(found: Findings, sheet_note: str) -> list[str]:
    """What do I do next?"""
    acceptance, notes = found.acceptance, [sheet_note] if sheet_note else []
    if not acceptance.open_nodes:
        return [str(acceptance), *notes]
    if not acceptance.sample_size:
        return [
            "Fill in the label column of review.csv, and run again with --reviewed.",
            'Go from the top, and skip no row. Write a known class, a new name, or "unknown". You '
            "may stop part of the way.",
            str(acceptance),
            *notes,
        ]
    left = int(((found.decision == REVIEW) & found.unlabelled & ~found.answered).sum())
    if acceptance.accepted.any():
        lead = (
            f'Use the accepted predictions, and have a person label the {left:,} marked "review".'
        )
    else:
        lead = "Review more nodes (--review-size), or allow a higher --max-error."
    return [lead, str(acceptance), *notes]


def _interval(hits: metrics.Array) -> Interval:
    return share_interval(int(hits.sum()), 0, len(hits), MANY)


def _guessing(check: Check) -> float:
    return float(np.bincount(check.y).max() / len(check.y))


def _shown(interval: Interval) -> str:
    return f"(90% interval: {interval.low:.0%} to {interval.high:.0%})"
