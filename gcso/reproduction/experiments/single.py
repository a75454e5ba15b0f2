"""`gcso.run`: one method on one graph, with nothing written to disk."""

from collections.abc import Sequence
from typing import Any, Literal, overload

from gcso.methods.metrics import Scores
from gcso.methods.pyg import Data
from gcso.methods.runtime import Device, isolated, one_thread
from gcso.reproduction.data.benchmarks import own_benchmark
from gcso.reproduction.experiments import records
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.outputs import Predictions


@overload
def run(
    method: str,
    dataset: str | Data,
    seed: int = ...,
    *,
    setting: str = ...,
    device: Device = ...,
    id_classes: Sequence[int] | None = ...,
    return_predictions: Literal[False] = ...,
) -> Scores: ...
@overload
def run(
    method: str,
    dataset: str | Data,
    seed: int = ...,
    *,
    setting: str = ...,
    device: Device = ...,
    id_classes: Sequence[int] | None = ...,
    return_predictions: Literal[True],
) -> tuple[Scores, Predictions]: ...
def run(
    method: str,
    dataset: str | Data,
    seed: int = 0,
    *,
    setting: str = "paper",
    device: Device = "auto",
    id_classes: Sequence[int] | None = None,
    return_predictions: bool = False,
) -> Any:
    """Fit one method on one graph, and return its test scores: one cell of a table.

    The method sees only the labels in the train and validation masks.

    Args:
        method: Such as "gcso+gats", or a name given to `register_method`.
        dataset: A benchmark's name, or your own `Data`, which is read as by `register_dataset`.
        seed: Draws the fit, and the split where that is random.
        setting: "paper", or a variation of the protocol such as "all-known".
        device: "auto", "cpu" or "cuda".
        id_classes: For your own `Data`, the known classes; by default all.
        return_predictions: Return the scores and the predictions. A node method's have `probs`
            (N, K) or (N, K + 1), `logits` (N, K), `ood_score` (N,), `edge_index` and any learned
            `edge_weight`. A link method's have `probs`, `spread`, `edge_label_index` and
            `edge_label`, for the test pairs. If no test node has a label, the scores are empty.

    Returns:
        A dict of scores, as fractions, with None for one that is undefined.

    Example:
        >>> data = gcso.load_dataset("digits")
        >>> scores, predictions = gcso.run("gcn+ts", data, return_predictions=True)
        >>> scores["accuracy"] > 0.9, predictions.probs.shape
        (True, torch.Size([1797, 7]))
    """
    if not isinstance(dataset, str):
        dataset = own_benchmark("your graph", dataset, id_classes)
    elif id_classes is not None:
        raise ValueError("id_classes is for a Data. Pass load_dataset(name, id_classes=...).")
    with one_thread(), isolated():
        problem, outputs, _ = Cell(method, dataset, seed, setting).solve(device, {})
        if return_predictions and not problem.has_answers:
            return {}, problem.predictions(outputs)
        scores = records.rounded(problem.score(outputs).scores["test"])
        return (scores, problem.predictions(outputs)) if return_predictions else scores
