"""python -m gcso.reproduction.simulation.refit: train the judges anew, and replace their file.

The graphs are dealt into folds. Each judge of a panel leaves one fold out, and is scored on it.
Those scores are printed, and set how far the panel's intervals are stretched.
"""

from collections.abc import Callable, Iterable
from typing import Any

import joblib
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor
from tqdm import tqdm

from gcso.files import write_atomically
from gcso.methods.calibrators.open_world import SURELY_BIASED
from gcso.methods.calibrators.open_world.judge import WEIGHTS, Judge, Panel, interval
from gcso.methods.runtime import one_thread, seeded
from gcso.reproduction.simulation import training
from gcso.reproduction.simulation.examples import Examples, example
from gcso.reproduction.simulation.problems import FIRST_SEED, FRINGE, LABELLINGS, RANDOM, simulate

GRAPHS, FRINGE_GRAPHS = 1200, 180  # as many as two cores simulate in under an hour
# All variants of a real graph share a fold, and the folds are of about one size.
FOLDS = (
    ("photo", "squirrel", "tolokers"),
    ("citeseer-full", "flickr"),
    ("uai", "digits"),
    ("acm", "blogcatalog", "actor"),
)
# The coverage on the worst graph and under the worst labelling. Over all problems it is then well
# above 90%. Users who declare their labels random do so for a narrow interval.
WORST_COVERAGE = {"any": 0.9, "random": 0.85}
STRETCHES = torch.arange(0.5, 4, 0.1)
FEWEST_PROBLEMS = 100  # of one kind; the coverage of fewer is mostly chance


def examples_of(
    seed: int, labellings: dict[str, float] = LABELLINGS
) -> tuple[Examples, pd.DataFrame]:
    """One graph's problems, and for each its fold and labelling."""
    with one_thread():
        problems = list(simulate(seed, labellings))
        examples = Examples.join([example(problem) for problem in problems])
    folds = [index for index, names in enumerate(FOLDS) if problems[0].source in names]
    fold = folds[0] if folds else seed % len(FOLDS)
    about = [{"fold": fold, "source": p.source, "labelling": p.labelling} for p in problems]
    return examples, pd.DataFrame(about)


def judges_without(fold: int, examples: Examples, about: pd.DataFrame) -> dict[str, Judge]:
    kept, biased = _tensor(about.fold != fold), _tensor(~about.labelling.isin(RANDOM))
    with one_thread(), seeded(fold, torch.device("cpu")):
        return training.train_judges(examples.take(kept), biased[kept])


@torch.no_grad()
def held_out_scores(judges: list[Judge], examples: Examples, about: pd.DataFrame) -> pd.DataFrame:
    """One row per problem, from the judge that left its fold out."""
    tables = []
    for fold, judge in enumerate(judges):
        batch = examples.take(_tensor(about.fold == fold))
        answers, right = training.answer(judge, batch), batch.column == 0
        scores = {
            "ts_ece": training.open_ece(batch.baseline_confidence, batch.baseline_right),
            "ece": training.open_ece(answers.confidence, right),
            "ts_brier": (batch.baseline_confidence - batch.baseline_right.float()).square().mean(1),
            "brier": (answers.confidence - right.float()).square().mean(1),
            "true_share": batch.share,
            "share": answers.unknown.mean(1),
            "below": answers.opinion.below,
            "above": answers.opinion.above,
            "look_biased": (answers.opinion.biased.sigmoid() > SURELY_BIASED).float(),
        }
        tables.append(about[about.fold == fold].assign(**{k: v.numpy() for k, v in scores.items()}))
    return pd.concat(tables).assign(ood=lambda table: table.true_share > 0)


def with_intervals(scores: pd.DataFrame, stretch: Tensor) -> pd.DataFrame:
    share, below, above = (_tensor(scores[name]) for name in ("share", "below", "above"))
    low, high = (end.numpy() for end in interval(share, below, above, stretch))
    return scores.assign(covered=scores.true_share.between(low, high), width=high - low)


def least_stretch(scores: pd.DataFrame, coverage: float) -> Tensor:
    """The two factors that give the narrowest intervals which hold on every kind of problem.

    A kind is a graph or a labelling, with or without OOD nodes. Each real graph must pass on its
    own: the generated ones are many, and every judge has met their like.
    """
    kinds = pd.concat(
        [pd.get_dummies(scores[by] + scores.ood.astype(str)) for by in ("source", "labelling")],
        axis=1,
    )
    kinds = kinds.loc[:, kinds.sum() >= FEWEST_PROBLEMS].to_numpy(float)
    widths = {}
    for stretch in torch.cartesian_prod(STRETCHES, STRETCHES):
        found = with_intervals(scores, stretch)
        if (found.covered.to_numpy() @ kinds / kinds.sum(0)).min() >= coverage:
            widths[stretch] = found.width.mean()
    if not widths:
        raise RuntimeError("No stretch gives the intervals their coverage.")
    return min(widths, key=widths.__getitem__)


def save_panels(found: list[dict[str, Judge]], examples: Examples, about: pd.DataFrame) -> None:
    tensors: dict[str, Tensor] = {}
    for labels in found[0]:
        panel = Panel([judges[labels] for judges in found])
        scores = held_out_scores(panel.members, examples, about)
        scores = scores[scores.labelling.isin(RANDOM)] if labels == "random" else scores
        panel.stretch.copy_(least_stretch(scores, WORST_COVERAGE[labels]))
        tensors |= {f"{labels}.{name}": value for name, value in panel.state_dict().items()}

        shown = with_intervals(scores, panel.stretch).drop(columns=["fold", "below", "above"])
        table = 100 * shown.groupby(["ood", "labelling"]).mean(numeric_only=True)
        print(f'\nlabels="{labels}" on held-out graphs, in percent; stretch {panel.stretch}')
        print(table.to_string(float_format="%.1f"))
    write_atomically(WEIGHTS, safetensors.torch.save(tensors))


def _tensor(column: pd.Series) -> Tensor:
    return torch.tensor(column.to_numpy())


def _on_all_cores(job: Callable[..., Any], firsts: Iterable[int], *rest: Any) -> list[Any]:
    calls = [joblib.delayed(job)(first, *rest) for first in firsts]
    results = joblib.Parallel(-1, return_as="generator")(calls)
    return list(tqdm(results, job.__name__, len(calls), mininterval=5))


def refit() -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + GRAPHS + FRINGE_GRAPHS)
    graphs = _on_all_cores(examples_of, seeds[:GRAPHS])
    graphs += _on_all_cores(examples_of, seeds[GRAPHS:], FRINGE)
    examples = Examples.join([found for found, _ in graphs])
    about = pd.concat([table for _, table in graphs], ignore_index=True)
    save_panels(_on_all_cores(judges_without, range(len(FOLDS)), examples, about), examples, about)


if __name__ == "__main__":
    refit()
