import hashlib
import http.server
import threading
import zipfile

import pytest

import autobit as ab
from autobit import hub
from autobit.utils import model_zoo


@pytest.fixture
def weights(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    ab.save({"w": ab.arange(3)}, path := tmp_path / "weights.pth")
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    return path.rename(tmp_path / f"weights-{digest[:8]}.pth")


def test_weights_are_downloaded_once(weights, tmp_path):
    url = weights.as_uri()
    assert hub.load_state_dict_from_url(url, check_hash=True)["w"].tolist() == [0, 1, 2]
    assert (tmp_path / "home/hub/checkpoints" / weights.name).read_bytes() == weights.read_bytes()
    weights.unlink()
    assert model_zoo.load_url(url, map_location="meta")["w"].is_meta


def test_a_wrong_hash_leaves_nothing(weights, tmp_path):
    folder = tmp_path / "cache"
    with pytest.raises(RuntimeError, match="invalid hash"):
        hub.load_state_dict_from_url(weights.as_uri(), folder, None, False, True, "w-00000000.pth")
    assert not list(folder.iterdir())


def test_a_zipped_checkpoint(weights, tmp_path):
    with zipfile.ZipFile(tmp_path / "old.zip", "w") as archive:
        archive.write(weights, "inner.pth")
    assert hub.load_state_dict_from_url((tmp_path / "old.zip").as_uri())["w"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("claimed", [4, 9])
def test_a_download_is_whole_or_not_at_all(claimed, tmp_path, monkeypatch):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\ndata" % claimed)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (target := tmp_path / "file").write_bytes(b"old")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/file"
        if claimed == 4:
            hub.download_url_to_file(url, target)
        else:
            with pytest.raises(RuntimeError, match="after 4 of 9 bytes"):
                hub.download_url_to_file(url, target)
    assert target.read_bytes() == (b"data" if claimed == 4 else b"old")


def test_models_of_a_folder(tmp_path):
    (tmp_path / "hubconf.py").write_text("def twice(x):\n    'Doubles.'\n    return 2 * x\n")
    assert hub.load(tmp_path, "twice", 4, source="local") == 8
    assert (hub.list(tmp_path), hub.help(tmp_path, "twice")) == (["twice"], "Doubles.")
    with pytest.raises(RuntimeError, match="no function 'thrice'"):
        hub.load(tmp_path, "thrice", source="local")
    with pytest.raises(NotImplementedError, match="does not fetch code"):
        hub.load("owner/repo", "twice")
