"""Saving by name to a file that is more than a name."""

import errno
import io
import os
import tempfile
import threading

import pytest

import autobit as ab
from autobit.serialization import files


def state(size):
    return {"x": ab.ones(size)}


def size_in(file):
    return len(ab.load(file)["x"])


@pytest.fixture(params=["x.pt", "x.safetensors"])
def path(request, tmp_path):
    ab.save(state(1), tmp_path / request.param)
    return tmp_path / request.param


@pytest.mark.parametrize("suffix", [".pt", ".safetensors"])
@pytest.mark.posix
def test_a_temporary_file_reads_through_its_handle(suffix, tmp_path):
    with tempfile.NamedTemporaryFile(suffix=suffix, dir=tmp_path) as file:
        for size in 2, 5000, 3:
            ab.save(state(size), file.name)
            file.seek(0)
            assert size_in(file) == size and not file.read()
    assert not list(tmp_path.iterdir())


def test_an_empty_file_stays_the_same_file(path):
    path.write_bytes(b"")
    with open(path, "rb") as file:
        ab.save(state(2), path)
        assert size_in(file) == 2


@pytest.mark.posix
def test_a_file_with_no_name_is_reached_through_its_descriptor():
    with tempfile.TemporaryFile() as file:
        ab.save(state(2), f"/dev/fd/{file.fileno()}")
        assert size_in(file) == 2


@pytest.mark.posix
def test_a_reader_keeps_the_old_file_whole(path):
    with open(path, "rb") as file:
        ab.save(state(2), path)
        assert (size_in(file), size_in(path)) == (1, 2)


@pytest.mark.windows
@pytest.mark.parametrize("is_linked", [False, True])
def test_on_windows_a_file_in_use_stays_whole(tmp_path, is_linked):
    ab.save(state(50_000), path := tmp_path / "модель.pt")
    if is_linked:
        os.link(path, tmp_path / "twin")
    with open(path, "rb"), pytest.raises(RuntimeError, match="close it"):
        ab.save(state(1), path)
    mapped = ab.load(path, mmap=True)["x"]
    with pytest.raises(RuntimeError, match="without mmap=True"):
        ab.save(state(1), path)
    assert mapped.sum() == size_in(path) == 50_000 and len(os.listdir(tmp_path)) == 1 + is_linked
    del mapped
    ab.save(state(1), path)
    assert size_in(path) == 1


def test_hard_links_stay_one_file(path):
    os.link(path, twin := path.with_name("twin"))
    ab.save(state(2), path)
    assert size_in(twin) == 2 and path.samefile(twin)


def test_a_full_disk_leaves_a_linked_file_whole(path, monkeypatch):
    os.link(path, path.with_name("twin"))
    old = path.read_bytes()

    class FillsUp(io.FileIO):
        def write(self, data):
            if self.tell() >= 2000:
                raise OSError(errno.ENOSPC, "no space")
            return super().write(data[: 2000 - self.tell()])

    def opener(file, mode, **options):
        return FillsUp(file, "w") if isinstance(file, int) else open(file, mode, **options)

    monkeypatch.setattr(files, "open", opener, raising=False)
    with pytest.raises(OSError, match="no space"):
        ab.save(state(5000), path)
    assert path.read_bytes() == old and len(list(path.parent.iterdir())) == 2


@pytest.mark.posix
def test_mapped_tensors_never_change(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as file:
        ab.save(state(50_000), file.name)
        mapped = ab.load(file.name, mmap=True)["x"]
        ab.save(state(1), file.name)
        assert (mapped.sum().item(), size_in(file.name)) == (50_000, 1)


@pytest.mark.posix
def test_a_mount_point_is_written_into(path, monkeypatch):
    def busy(source, target):
        raise OSError(errno.EBUSY, "busy")

    monkeypatch.setattr(os, "replace", busy)
    ab.save(state(2), path)
    assert size_in(path) == 2 and list(path.parent.iterdir()) == [path]


def test_a_file_in_a_folder_that_cannot_be_written(path, monkeypatch):
    before = path.stat()
    monkeypatch.setattr(os, "access", lambda name, mode: not os.path.isdir(name))
    ab.save(state(2), path)
    assert size_in(path) == 2 and os.path.samestat(before, path.stat())


@pytest.mark.posix
def test_the_owner_and_the_mode_stay_and_the_time_moves(path):
    owners = (1234, 5678) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(path, *owners)
    path.chmod(0o640)
    os.utime(path, (1, 1))
    ab.save(state(2), path)
    new = path.stat()
    assert (new.st_uid, new.st_gid, new.st_mode & 0o777) == (*owners, 0o640) and new.st_mtime > 1


@pytest.mark.posix
def test_a_link_to_a_file_that_is_yet_to_be(tmp_path):
    (tmp_path / "latest.pt").symlink_to("next.pt")
    ab.save(state(2), tmp_path / "latest.pt")
    assert size_in(tmp_path / "next.pt") == 2


@pytest.mark.posix
def test_a_named_pipe(path):
    path.unlink()
    os.mkfifo(path)
    thread = threading.Thread(target=ab.save, args=(state(50_000), path))
    thread.start()
    assert size_in(path) == 50_000 and path.is_fifo()
    thread.join()
