"""The options of `gcso links`. The command's parser imports this, so it imports nothing heavy."""

from argparse import ArgumentParser


def add_arguments(parser: ArgumentParser) -> None:
    """Add the options that `predict_links` takes, but for the device and how files are read."""
    add = parser.add_argument
    add("nodes", metavar="NODES", help="id and, if you have them, features")
    add("edges", metavar="EDGES", help="source, target and, if you like, weight")
    add("--out", metavar="DIR", required=True, help="the folder to write to")
    add(
        "--pairs",
        metavar="FILE",
        help="source and target of the pairs to score; perhaps label (1, 0 or blank) and a "
        "model's logit or prob. Without it, links are proposed",
    )
    add("--prevalence", type=float, metavar="P", help="the share of the pairs that are true links")
    add(
        "--missing",
        type=float,
        metavar="SHARE",
        help="the share of all true links that EDGES lacks; the default is 0.1",
    )
    add("--per-node", type=int, metavar="K", help="links to propose per node; the default is 5")
    add("--type-column", metavar="NAME", help="the nodes' types, such as user and item")
    add("--seed", type=int, help="the default is 0")
