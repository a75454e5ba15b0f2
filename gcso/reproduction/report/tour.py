"""Views of one live run, for the tour."""

from torch import Tensor

from gcso.display import plots
from gcso.display.markup import Group, Table
from gcso.methods.pyg import Data
from gcso.methods.structure.gcso import GCSO
from gcso.reproduction.experiments.outputs import NodeOutputs
from gcso.reproduction.experiments.scoring import score_nodes, score_weights
from gcso.reproduction.report.measures import NAMES, NODE, number


def scores(probs: dict[str, Tensor], data: Data) -> Table:
    shown, rows = (*NODE, "open_ece"), []
    for name, p in probs.items():
        test = score_nodes(data, NodeOutputs(probs=p)).scores["test"]
        rows.append([name, *(number(metric, test[metric] or 0) for metric in shown)])
    header = ["", *(NAMES[metric] for metric in shown)]
    return Table("Test scores, in percent except NLL.", header, [Group("", rows)])


def trajectory(learner: GCSO, data: Data) -> Table:
    walk, rows = learner.trajectory_, []
    for step, (u, v) in enumerate(
        zip(walk["source"].tolist(), walk["target"].tolist(), strict=True)
    ):
        ends = " – ".join(f"{node}{' (OOD)' if data.ood_mask[node] else ''}" for node in (u, v))
        state = " ".join(f"{value:+.2f}" for value in walk["state"][step, 2:6])
        rows.append(
            [
                f"{step}: {ends}",
                f"{state} …",
                *(f"{walk[k][step]:.3f}" for k in ("action", "reward")),
            ]
        )
    caption = "Four features of each state are shown. The agent is not told who is OOD."
    return Table(caption, ["Step and edge", "State", "Action", "Reward"], [Group("", rows)])


def weights(learner: GCSO, data: Data) -> plots.Picture:
    found, counts = score_weights(data, learner.edge_weight_)
    picture = plots.Picture("Histograms of GCSO's weights on ID edges and on OOD edges.")
    with picture.panels(1, 1, (5, 3)) as (ax,):
        title = f"s.d. {found['weight_sd']:.2f}, OOD-edge AUROC {found['weight_auroc']:.0%}"
        plots.draw_weights(ax, counts, title)
    return picture
