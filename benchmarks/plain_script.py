"""python plain_script.py NODES EDGES OUT: files to predictions, as a PyG user would write it.

It uses pandas, PyG's GCN, scikit-learn's temperature scaling and cleanlab's outlier scores.
"""

import sys

import numpy as np
import pandas as pd
import torch
from cleanlab.outlier import OutOfDistribution
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from torch.nn import functional as F
from torch_geometric.nn import GCN
from torch_geometric.utils import to_undirected

EPOCHS = 200  # as in PyG's own example


def main(nodes_file: str, edges_file: str, out: str) -> None:
    nodes, edges = pd.read_csv(nodes_file), pd.read_csv(edges_file)
    number = pd.Series(range(len(nodes)), nodes.id)
    ends = torch.tensor(np.stack([number[edges.source], number[edges.target]]))
    x = torch.tensor(nodes.drop(columns=["id", "label", "split"]).to_numpy(np.float32))
    y, classes = pd.factorize(nodes.label, sort=True)
    train, val = (np.flatnonzero(nodes.split == name) for name in ("train", "val"))

    torch.manual_seed(0)
    edge_index = to_undirected(ends, num_nodes=len(x))
    model = GCN(x.shape[1], 64, 2, len(classes), dropout=0.5, cached=True)
    optimiser = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4)
    for _ in range(EPOCHS):
        optimiser.zero_grad()
        F.cross_entropy(model(x, edge_index)[train], torch.tensor(y[train])).backward()
        optimiser.step()
    logits = model.eval()(x, edge_index).detach().numpy()

    identity = LogisticRegression().fit(logits[val], y[val])  # scikit-learn wants a classifier
    if len(classes) > 2:
        identity.coef_, identity.intercept_ = np.eye(len(classes)), np.zeros(len(classes))
    scaled = CalibratedClassifierCV(FrozenEstimator(identity), method="temperature")
    probs = scaled.fit(logits[val], y[val]).predict_proba(logits)
    outliers = OutOfDistribution()
    outliers.fit(pred_probs=probs[val], labels=y[val], verbose=False)
    columns = {"prediction": classes[probs.argmax(1)], "confidence": probs.max(1)}
    columns["unknown_score"] = 1 - outliers.score(pred_probs=probs)
    pd.DataFrame({"id": nodes.id, **columns}).to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
