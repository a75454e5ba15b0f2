"""The open-world calibrator's results under random and under biased labels, in one short table."""

import itertools

import numpy as np

from gcso.display.markup import Group, Styled, Table
from gcso.reproduction.data.bias import REACH
from gcso.reproduction.experiments.profiles import GRAPHS, STRESSED
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.experiments.settings import LABELLINGS
from gcso.reproduction.report.measures import NAMES, number
from gcso.reproduction.report.study import Study
from gcso.reproduction.report.tables import per_seed

METRICS = ("open_ece", "open_ece_floor", "open_brier", "accuracy", "share_covered", "share_width")
_KINDS = {"Random": [name for name in LABELLINGS if name not in REACH], "Biased": list(REACH)}
_PREFIXES = {"Some": "", "None": "all-known-"}


def overview(study: Study) -> Table:
    """Means of the committed run, over its graphs and over the labellings of each kind."""
    source = study.committed
    graphs, rows = [graph for graph in GRAPHS if graph in source.datasets], []
    for unknown, kind, method in itertools.product(_PREFIXES, _KINDS, STRESSED):
        settings = [_PREFIXES[unknown] + labelling for labelling in _KINDS[kind]]
        cells = [unknown, kind, METHODS[method].title + source.mark([method])]
        for metric in METRICS:
            values = [v for s in settings for v in per_seed(source, (s, method), graphs, metric)]
            mean = float(np.mean(values)) if values else None
            cells.append("" if mean is None else Styled(number(metric, mean), fields={"": mean}))
        rows.append(cells)
    caption = (
        f"Committed means over {len(graphs)} graphs, in percent (Brier as a fraction). Random "
        "labels are uniform or per class. Biased ones come from hubs, a crawl, one side of the "
        "features, or one domain."
    )
    header = ["Unknown classes", "Labels", "Method", *(NAMES[metric] for metric in METRICS)]
    return Table(caption, header, [Group("", rows)], "open-world-labellings")
