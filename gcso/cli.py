"""The `gcso` command. It imports nothing heavy until a command runs."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence

import gcso
from gcso.own_graph.links.options import add_arguments as add_link_options

Add = Callable[..., object]  # a parser's add_argument
LIST = {"nargs": "+", "action": "extend"}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("gcso", description="How far to trust a graph neural network.")
    parser.add_argument("--version", action="version", version=gcso.__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        """An option that is not given is not passed on, so each default has one home."""
        sub = commands.add_parser(
            name, help=purpose, description=purpose, argument_default=argparse.SUPPRESS
        )
        sub.add_argument("--device", help="auto (the default), cpu or cuda")
        return sub

    reproduce = command("reproduce", "Rerun the papers' experiments, and write an HTML report.")
    _reproduce_options(reproduce.add_argument)

    calibrate = command("calibrate", "Classify your own graph's nodes, and say what to trust.")
    _calibrate_options(calibrate.add_argument)
    _reading_options(calibrate)

    links = command("links", "Propose your graph's missing links, or score given pairs.")
    add_link_options(links)
    _reading_options(links)
    return parser


def _reproduce_options(add: Add) -> None:
    add("--profile", help="smoke, quick (the default) or paper")
    add("--out", metavar="DIR", help="the default is runs/PROFILE; a run resumes from it")
    add("--datasets", **LIST, metavar="NAME", help="in place of the profile's")
    add("--methods", **LIST, metavar="NAME", help="only these")
    add("--plugin", metavar="FILE", help="a Python file that registers your methods and graphs")
    add("--seeds", type=int, metavar="N", help="use seeds 0 to N - 1")
    add("--force", action="store_true", help="rerun what already has a record")
    add("--jobs", type=int, metavar="N", help="the default is one per core, or one per GPU")
    add("--kernel", metavar="NAME", help="compute in this Jupyter kernel")
    add("--scheduler", metavar="ADDRESS", help="compute on this Dask cluster")


def _calibrate_options(add: Add) -> None:
    add("nodes", metavar="NODES", help="id, label, split, features, and logit_* or prob_* columns")
    add("edges", metavar="EDGES", help="source, target and, if you like, weight")
    add("--out", metavar="DIR", required=True, help="the folder to write to")
    add("--reviewed", metavar="FILE", help="review.csv, with labels that you have filled in")
    add("--max-error", type=float, metavar="E", help="among accepted nodes; the default is 0.05")
    add("--review-size", type=int, metavar="N", help="nodes in review.csv; the default is 200")
    add("--model", help="what to train if there are no outputs: gcn (the default), sage or gat")
    add("--method", help="open-world (the default), temperature, cagcn, gats, gets or gnnsafe")
    add("--labels", help="any (the default), or random if they are a random sample of each class")
    add("--load", metavar="FILE", help="apply a saved model instead of fitting one")
    add("--unknown-label", metavar="NAME", help="marks nodes of no known class; for scoring only")
    add("--seed", type=int, help="the default is 0")


def _reading_options(parser: argparse.ArgumentParser) -> None:
    add: Add = parser.add_argument_group("reading the files").add_argument
    add("--features", metavar="FILE", help="more features: JSON, a long table, .npy or .npz")
    add("--text", **LIST, metavar="COLUMN", help="columns whose words are features")
    add("--categorical", **LIST, metavar="COLUMN", help="columns whose values are categories")
    add("--ignore", **LIST, metavar="COLUMN", help="columns to leave out")
    add("--keep", **LIST, metavar="COLUMN", help="columns to use, though they look like a leak")
    add("--blank-label", metavar="TEXT", help="stands for no label, as NA or -1 might")
    add("--directed", action="store_true", help="edges carry messages from source to target only")
    add("--encoding", metavar="NAME", help="of the text files; the default is utf-8")
    for role in ("id", "label", "split", "source", "target", "weight"):
        add(f"--{role}-column", metavar="NAME", help=f"the column to use as {role}")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack the letters of a class name
        sys.stdout.reconfigure(errors="backslashreplace")
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    try:
        if command == "reproduce":
            return _reproduce(options)
        # torch then asks for huge pages. On a large graph, page faults take a third of the time.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        return _on_files(gcso.calibrate if command == "calibrate" else gcso.predict_links, options)
    except (ValueError, OSError) as error:
        print(f"gcso: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _reproduce(options: dict) -> int:
    from gcso.reproduction.report.reproduce import reproduce

    for key in options.keys() & {"datasets", "methods"}:
        options[key] = ",".join(options[key]).split(",")
    if missing := reproduce(**options).missing:
        print(f"gcso: {len(missing)} runs failed:", *missing, sep="\n  ", file=sys.stderr)
    return 1 if missing else 0


def _on_files(workflow: Callable[..., object], options: dict) -> int:
    renamed = [key for key in options if key.endswith("_column")]
    columns = {key.removesuffix("_column"): options.pop(key) for key in renamed}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the summary has them
        result = workflow(**options, columns=columns)
    print(result)
    return 0
