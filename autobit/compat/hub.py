"""Downloaded weights, kept where PyTorch keeps them, and the models of a folder's `hubconf.py`."""

from __future__ import annotations

import builtins
import hashlib
import importlib.util
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any
from urllib.parse import urlparse as urlparse
from urllib.request import Request as Request, urlopen as urlopen

from tqdm import tqdm as tqdm

from autobit import serialization
from autobit.serialization.files import Path, replacing
from autobit.serialization.reading import MapLocation

__all__ = [
    "download_url_to_file",
    "get_dir",
    "help",
    "list",
    "load",
    "load_state_dict_from_url",
    "set_dir",
]

__capture__ = "outside"  # see Note [What a package reads]

# Finds the start of the SHA-256 in a name like "resnet18-f37072fd.pth".
HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")
ENV_TORCH_HOME, ENV_XDG_CACHE_HOME, DEFAULT_CACHE_DIR = "TORCH_HOME", "XDG_CACHE_HOME", "~/.cache"
READ_DATA_CHUNK = 1 << 17

_chosen = SimpleNamespace(folder=None)


def _get_torch_home() -> str:
    cache = os.environ.get(ENV_XDG_CACHE_HOME, DEFAULT_CACHE_DIR)
    return os.path.expanduser(os.environ.get(ENV_TORCH_HOME, os.path.join(cache, "torch")))


def get_dir() -> str:
    """The folder of downloads: that of `set_dir`, `$TORCH_HOME/hub` or `~/.cache/torch/hub`."""
    return _chosen.folder or os.path.join(_get_torch_home(), "hub")


def set_dir(d: Path) -> None:
    """Choose the folder of downloads."""
    _chosen.folder = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: Path, hash_prefix: str | None = None, progress: bool = True
) -> None:
    """Download to `dst`, which is left as it was unless all arrives and its SHA-256 starts so."""
    op, digest, received = "download_url_to_file", hashlib.sha256(), 0
    if not os.path.isdir(os.path.dirname(dst := os.path.abspath(os.path.expanduser(dst)))):
        raise FileNotFoundError(f"{op}: the folder of {dst} does not exist; create it first")
    request = Request(url, headers={"User-Agent": "autobit.hub"})
    with urlopen(request) as response, replacing(dst) as draft:
        length = response.headers.get("Content-Length")
        total = None if length is None else int(length)
        with tqdm(total=total, disable=not progress, unit="B", unit_scale=True) as bar:
            while chunk := response.read(READ_DATA_CHUNK):
                received += draft.write(chunk)
                digest.update(chunk)
                bar.update(len(chunk))
        if total is not None and received < total:
            raise RuntimeError(f"{op}: {url} ended after {received} of {total} bytes; try again")
        if not digest.hexdigest().startswith(hash_prefix or ""):
            raise RuntimeError(
                f"{op}: invalid hash value {digest.hexdigest()} of {url}, which should start with "
                f"{hash_prefix}; the file is damaged or has changed"
            )


def load_state_dict_from_url(
    url: str,
    model_dir: Path | None = None,
    map_location: MapLocation = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = False,
) -> Any:
    """`load` a checkpoint that is downloaded once, to `model_dir` or `get_dir()/checkpoints`.

    With `check_hash`, a download named like "name-<hash>.pth" must have that hash.
    """
    folder = os.path.join(get_dir(), "checkpoints") if model_dir is None else model_dir
    name = file_name or os.path.basename(urlparse(url).path)
    os.makedirs(folder, exist_ok=True)
    if not os.path.exists(path := os.path.join(folder, name)):
        print(f"Downloading {url} to {path}", file=sys.stderr)
        found = HASH_REGEX.search(name) if check_hash else None
        download_url_to_file(url, path, found[1] if found else None, progress)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            # A checkpoint's own zip has several files. One with a single file is a wrapping.
            if len(members := archive.infolist()) == 1:
                path = archive.extract(members[0], folder)
    return serialization.load(path, map_location, weights_only=weights_only)


@contextmanager
def _hubconf(op: str, folder: Path) -> Iterator[ModuleType]:
    """The module, with its folder on the import path."""
    path = os.path.join(folder := os.path.expanduser(folder), "hubconf.py")
    if not os.path.isfile(path):
        raise FileNotFoundError(f"{op}: there is no {path}; pass the folder that has it")
    spec: Any = importlib.util.spec_from_file_location("hubconf", path)
    module = importlib.util.module_from_spec(spec)
    sys.path.insert(0, folder)
    try:
        spec.loader.exec_module(module)
        needed = getattr(module, "dependencies", ())
        if missing := [x for x in needed if not (x in sys.modules or importlib.util.find_spec(x))]:
            raise RuntimeError(f"{op}: {path} needs {missing}; install them")
        yield module
    finally:
        sys.path.remove(folder)


def _local(op: str, repo: Path, is_local: bool) -> Path:
    if not is_local:
        raise NotImplementedError(
            f"{op}: autobit does not fetch code, such as that of {repo!r}; clone the repository "
            'and pass its folder, to `load` with source="local"'
        )
    return repo


def _entry(op: str, module: ModuleType, model: str) -> Any:
    if not callable(entry := getattr(module, model, None)):
        raise RuntimeError(f"{op}: {module.__file__} has no function {model!r}; see hub.list")
    return entry


def load(
    repo_or_dir: Path,
    model: str,
    *args: Any,
    source: str = "github",
    trust_repo: object = "check",
    force_reload: bool = False,
    verbose: bool = True,
    skip_validation: bool = False,
    **kwargs: Any,
) -> Any:
    """Call the function `model` of a folder's `hubconf.py`. `source` must be "local"."""
    if source.lower() not in ("github", "local"):
        raise ValueError(f'hub.load: source is {source!r}; pass "local"')
    folder = _local("hub.load", repo_or_dir, source.lower() == "local")
    with _hubconf("hub.load", folder) as module:
        return _entry("hub.load", module, model)(*args, **kwargs)


def list(
    github: Path,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: object = "check",
    verbose: bool = True,
) -> builtins.list[str]:
    """The names of the models in a folder's `hubconf.py`."""
    with _hubconf("hub.list", _local("hub.list", github, os.path.isdir(github))) as module:
        return sorted(name for name, x in vars(module).items() if callable(x) and name[0] != "_")


def help(
    github: Path,
    model: str,
    force_reload: bool = False,
    skip_validation: bool = False,
    trust_repo: object = "check",
) -> str | None:
    """The docstring of a model in a folder's `hubconf.py`."""
    with _hubconf("hub.help", _local("hub.help", github, os.path.isdir(github))) as module:
        return _entry("hub.help", module, model).__doc__
