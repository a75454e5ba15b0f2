"""Node and edge tables for the tests of the command."""

import numpy as np
import pandas as pd

CLASSES = ["猫", "<b>x</b>", "=1+1"]


def frames(data, logits=None, classes=CLASSES):
    ids = np.array(["007", "7", "NA", "=2+2", "-5", *(f"n{i}" for i in range(5, data.num_nodes))])
    split = np.select([data.train_mask.numpy(), data.val_mask.numpy()], ["train", "val"], "")
    label = np.where(split == "", "", np.array(classes)[data.y])
    parts = [
        pd.DataFrame({"id": ids, "label": label, "split": split}),
        pd.DataFrame(data.x).add_prefix("f"),
    ]
    if logits is not None:
        parts.append(pd.DataFrame(logits, columns=classes).add_prefix("logit_"))
    edges = pd.DataFrame(ids[data.edge_index.T], columns=["source", "target"])
    return pd.concat(parts, axis=1), edges.assign(weight=1 + data.edge_index.sum(0).numpy() % 3 / 2)
