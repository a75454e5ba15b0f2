"""Where the kit's own files are, and how it writes new ones."""

import hashlib
import uuid
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries the notebooks and the committed run inside the package; a checkout, beside it.
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
NOTEBOOKS = _ROOT / "notebooks"
EXAMPLE = NOTEBOOKS / "example"
COMMITTED = _ROOT / "reports"


def write_atomically(path: str | Path, content: str | bytes) -> None:
    """Readers see the old file or the whole new one, even if the process is killed."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sha256(path: Path) -> str:
    """The checksum of a file's contents."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def replace_block(path: Path, name: str, text: str) -> None:
    """Put generated text between <!-- name --> and the next <!-- end --> of a Markdown file."""
    before, start, rest = path.read_text("utf-8").partition(f"<!-- {name} -->\n")
    write_atomically(path, before + start + text + rest[rest.index("<!-- end -->") :])
