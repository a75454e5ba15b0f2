"""The named variations of the protocol."""

from dataclasses import dataclass, replace

from gcso.methods.pyg import Data
from gcso.reproduction.data.benchmarks import Benchmark, load_dataset


@dataclass(frozen=True)
class Setting:
    """A variation of the protocol. Every field but the title is part of a record's key."""

    title: str
    classes: str = "paper"  # which are ID: "paper", "release", "all" or "other"
    labelling: str | None = None
    delete_ood: bool = False
    dev: bool = False  # a published test set is never scored
    decoder: str | None = None  # of link models

    def load(self, spec: Benchmark, seed: int) -> Data:
        """The graph and its masks, as `load_dataset` gives them."""
        every = spec.classes()
        id_classes = {
            "paper": spec.id_classes,
            "release": spec.release_classes,
            "all": every,
            "other": every[-len(spec.id_classes) :],
        }[self.classes]
        data = load_dataset(
            spec, seed, id_classes=id_classes, labelling=self.labelling, sparse=True
        )
        if self.dev and not spec.has_own_masks and (published := spec.raw().split):
            data.test_mask = ~(data.train_mask | data.val_mask)
            data.test_mask[published[2]] = False
        return _without_ood_nodes(data) if self.delete_ood else data


def _without_ood_nodes(data: Data) -> Data:
    kept = ~data.ood_mask
    x = data.pop("x").index_select(0, kept.nonzero()[:, 0])  # `subgraph` cannot cut a sparse x
    data.num_nodes = len(kept)
    data = data.subgraph(kept)
    data.x = x
    return data


# How labels are chosen, in words. The first two give a random sample of each class.
LABELLINGS = {
    "uniform": "uniform labels",
    "per-class": "labels per class",
    "hubs": "labels on hubs",
    "crawl": "crawled labels",
    "direction": "labels on one side",
    "domains": "labels in one domain",
}
_WITH_OOD = {
    name: Setting(f"OOD nodes, {words}", labelling=name) for name, words in LABELLINGS.items()
}
_ALL_KNOWN = {
    f"all-known-{name}": Setting(f"No OOD nodes, {words}", "all", name)
    for name, words in (LABELLINGS | {"degree": "labels by degree"}).items()
}
_STRESS = _WITH_OOD | _ALL_KNOWN
WITH_OOD, ALL_KNOWN, STRESS = tuple(_WITH_OOD), tuple(_ALL_KNOWN), tuple(_STRESS)
SETTINGS = {
    "paper": Setting("The paper's protocol"),
    "release-classes": Setting("The ID classes of the authors' code", "release"),
    "all-known": Setting("All classes known", "all"),
    "ood-deleted": Setting("OOD nodes deleted", delete_ood=True),
    **_STRESS,
    "mlp": Setting("MLP decoder", decoder="mlp"),
    "concat": Setting("Concatenation decoder", decoder="concat"),
    "dev": Setting("Development", "other", dev=True),
    **{
        f"dev-{name}": replace(s, classes=s.classes.replace("paper", "other"), dev=True)
        for name, s in _STRESS.items()
    },
}
