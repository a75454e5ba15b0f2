import hashlib
import http.server
import shutil
import threading

import pytest

import gcso
from gcso.reproduction.data import sources
from gcso.reproduction.data.sources import DataUnavailable, Source

CONTENT = b"the real file"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    busy = iter([503])  # once

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            bodies = {"/good": CONTENT, "/busy": CONTENT, "/partial": CONTENT[:4]}
            body = bodies.get(self.path, b"<html>Sign in</html>")
            status = {"/missing": 404, "/down": 503}.get(self.path, 200)
            self.send_response(next(busy, 200) if self.path == "/busy" else status)
            self.send_header(
                "Content-Length", str(len(CONTENT if self.path == "/partial" else body))
            )
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    for name, value in {
        "GCSO_DATA": str(tmp_path),
        "GCSO_OFFLINE": "0",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sources, "BACKOFF", 0)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_a_download_is_kept_and_offline_forbids_one(server, monkeypatch):
    source = Source("g/raw/file", SHA256, f"{server}/good")
    assert sources.fetch(source).read_bytes() == CONTENT
    monkeypatch.setenv("GCSO_OFFLINE", "1")
    sources.fetch(source).unlink()
    with pytest.raises(DataUnavailable, match="GCSO_OFFLINE"):
        sources.fetch(source)


@pytest.mark.parametrize(
    ("reply", "name", "sha256"),
    [
        *((r, "file", SHA256) for r in ("missing", "down", "partial", "html")),
        ("html", "a.zip", None),
    ],
)
def test_a_bad_download_leaves_nothing_and_says_what_to_do(reply, name, sha256, server, tmp_path):
    with pytest.raises(DataUnavailable) as raised:
        sources.fetch(Source(f"g/raw/{name}", sha256, f"{server}/{reply}"))
    assert f"{server}/{reply}" in str(raised.value) and str(tmp_path / "g/raw") in str(raised.value)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_an_altered_pickle_is_refused_unread(tmp_path, monkeypatch, needs):
    needs("cora")
    shutil.copytree(
        sources.data_folder() / "Cora", tmp_path / "Cora", copy_function=shutil.copyfile
    )
    monkeypatch.setenv("GCSO_DATA", str(tmp_path))
    (tmp_path / "Cora/raw/ind.cora.graph").write_bytes(b"not a pickle")
    with pytest.raises(DataUnavailable, match="checksum"):
        gcso.load_dataset("cora")


def test_a_busy_server_is_asked_again_and_the_file_has_the_usual_mode(server, tmp_path):
    path = sources.fetch(Source("g/raw/file", SHA256, f"{server}/busy"))
    (tmp_path / "usual").touch()
    assert path.read_bytes() == CONTENT
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode
