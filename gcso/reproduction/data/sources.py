"""Benchmark files: where they live, where they come from, and their checksums."""

import csv
import hashlib
import io
import os
import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gcso.files import sha256, write_atomically

BUSY = (429, 500, 502, 503, 504)  # replies that may pass if we wait
RETRIES, BACKOFF = 3, 0.5  # the waits are 0, 1 and 2 seconds
TIMEOUT = 30  # seconds of silence from the server


class DataUnavailable(OSError):
    """A benchmark file is missing, or is not the file that it should be."""


class Source(NamedTuple):
    path: str  # under the data folder
    sha256: str | None
    url: str


# OGB publishes no checksum. The archive holds only CSV text, so nothing in it is unpickled.
ARXIV = Source(
    "ogbn_arxiv/arxiv.zip", None, "https://snap.stanford.edu/ogb/data/nodeproppred/arxiv.zip"
)


def data_folder() -> Path:
    """Where benchmark files live."""
    return Path(os.environ.get("GCSO_DATA") or "~/.cache/gcso").expanduser()


@cache
def sources(folder: str) -> tuple[Source, ...]:
    """The files of one benchmark. Chameleon's ten stored splits are not the protocol's."""
    with Path(__file__).with_name("files.tsv").open(encoding="utf-8") as file:
        listed = [Source(**row) for row in csv.DictReader(file, delimiter="\t")]
    return tuple(
        s for s in [*listed, ARXIV] if s.path.startswith(f"{folder}/") and "_split_" not in s.path
    )


def fetch(source: Source) -> Path:
    """The verified local copy of a file, downloaded if it is missing."""
    path = data_folder() / source.path
    remedy = f"Download {source.url} and put it in {path.parent} as {path.name}."
    if path.exists():
        if source.sha256 and sha256(path) != source.sha256:
            raise DataUnavailable(f"{path} does not match its checksum. {remedy}")
        return path
    if os.environ.get("GCSO_OFFLINE", "0") not in ("", "0"):
        raise DataUnavailable(f"{path.name} is missing, and GCSO_OFFLINE is set. {remedy}")

    try:
        _download(source, path)
    except (OSError, ValueError) as error:
        raise DataUnavailable(f"Downloading {path.name} failed ({error}). {remedy}") from error
    return path


def _download(source: Source, path: Path) -> None:
    """The file appears only once it has passed its checks."""
    import requests

    retries = requests.adapters.Retry(RETRIES, backoff_factor=BACKOFF, status_forcelist=BUSY)
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retries))
        reply = session.get(source.url, timeout=TIMEOUT)
    reply.raise_for_status()
    if source.sha256 and hashlib.sha256(reply.content).hexdigest() != source.sha256:
        raise ValueError("the reply does not match its checksum")
    if path.suffix == ".zip" and not zipfile.is_zipfile(io.BytesIO(reply.content)):
        raise ValueError("the reply is not a whole zip archive")
    write_atomically(path, reply.content)
