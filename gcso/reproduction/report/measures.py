"""The scores that tables show: their names, their units and which way is better."""

# fmt: off
PERCENT = {
    "accuracy": "Accuracy", "ece": "ECE", "ece_floor": "Noise floor",
    "ece_over": "Over-confident part", "ece_under": "Under-confident part",
    "ece_mixed": "Smaller part of the ECE",
    "open_ece": "Open ECE", "open_ece_floor": "Open noise floor",
    "ood_auroc": "OOD AUROC", "ood_aupr": "OOD AUPR",
    "ood_share": "Estimated share", "true_ood_share": "True share",
    "share_error": "Error of the share", "share_covered": "Interval covers",
    "share_width": "Interval width",
    "weight_auroc": "OOD-edge AUROC", "aupr": "AUPR", "val_aupr": "Validation AUPR",
    "top_label_ece": "Top-label ECE", "rescaled_ece": "Rescaled ECE",
    "rescaled_ece_floor": "Noise floor", "spread_auroc": "Errors by spread, AUROC",
    "doubt_auroc": "Errors by doubt, AUROC",
}
PLAIN = {
    "nll": "NLL", "brier": "Brier", "open_brier": "Open Brier", "nll_ratio": "NLL ÷ temperature's",
    "weight_mean": "Mean weight", "weight_sd": "S.d. of weights",
    "rare_ratio": "Forecast ÷ true rate",
}
# fmt: on
NAMES = PERCENT | PLAIN
NODE = ("accuracy", "ece", "ece_floor", "nll")
LINK = ("aupr", "ece", "ece_floor", "brier", "val_aupr")
OPEN = ("open_ece", "open_ece_floor", "open_brier", "ood_auroc", "accuracy")

LOWER_IS_BETTER = (
    *("ece", "ece_over", "ece_under", "open_ece", "top_label_ece", "rescaled_ece"),
    *("nll", "brier", "open_brier"),
)
HIGHER_IS_BETTER = (
    *("accuracy", "aupr", "auroc", "ood_auroc", "ood_aupr"),
    *("weight_auroc", "spread_auroc", "doubt_auroc"),
)


def number(metric: str, mean: float, sd: float | None = None) -> str:
    """A score as tables show it: in percent or as a fraction, with its spread if that helps."""
    scale, digits = (100, 2) if metric in PERCENT else (1, 3)
    text = f"{scale * mean:.{digits}f}".replace("-", "−")
    if sd is None or metric.endswith(("floor", "covered")):
        return text
    return f"{text} ± {scale * sd:.{digits}f}"


def signed(metric: str, difference: float) -> str:
    """A difference of scores, with its sign unless it rounds to 0."""
    size = number(metric, abs(difference))
    return size if float(size) == 0 else ("−" if difference < 0 else "+") + size
