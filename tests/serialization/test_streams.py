"""Checkpoints among other data, in files that are compressed, or that cannot seek."""

import bz2
import gzip
import io
import lzma
import os
import threading
import zipfile
from pathlib import Path

import pytest

import autobit as ab
from autobit.serialization import CheckpointError, safetensors

FIXTURES = Path(__file__).parents[1] / "fixtures"


def saved(obj, **options):
    file = io.BytesIO()
    ab.save(obj, file, **options)
    return file.getvalue()


def rezipped(data, method=zipfile.ZIP_STORED, before=b"", zip64=False):
    """The archive as `zipfile` writes it to a file that seeks: with sizes first, from byte 0."""
    file = io.BytesIO()
    file.write(before)
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", method) as new:
        for name in old.namelist():
            with new.open(name, "w", force_zip64=zip64) as record:
                record.write(old.read(name))
        new.comment = b"a comment"
    return file.getvalue()


FORMATS = {
    "zip": saved,
    "zip with sizes first": lambda x: rezipped(saved(x)),
    "zip64": lambda x: rezipped(saved(x), zip64=True),
    "deflated": lambda x: rezipped(saved(x), zipfile.ZIP_DEFLATED),
    "legacy": lambda x: saved(x, _use_new_zipfile_serialization=False),
    "legacy in frames": lambda x: saved(x, _use_new_zipfile_serialization=False, pickle_protocol=4),
    "safetensors": safetensors.save,
}


class Trickle:
    """Has only `read` and `write`, and moves a few bytes at a time."""

    def __init__(self, data=b""):
        self.file = io.BytesIO(data)

    def read(self, count):
        return self.file.read(min(count, 37))

    def write(self, data):
        return self.file.write(data[:37])


class SeekingTrickle(io.BytesIO):
    def read(self, count):
        return super().read(min(count, 37))


class Unseekable(io.RawIOBase):
    def __init__(self, data):
        self.readinto = io.BytesIO(data).readinto

    def readable(self):
        return True


READERS = {
    "memory": io.BytesIO,
    "trickle": Trickle,
    "seeking trickle": SeekingTrickle,
    "buffered": lambda data: io.BufferedReader(Unseekable(data), 100),
    "gzip on a pipe": lambda data: gzip.open(Unseekable(gzip.compress(data))),  # noqa: SIM115
    "bz2": lambda data: bz2.open(io.BytesIO(bz2.compress(data))),  # noqa: SIM115
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("tail", [b"", b"tail"])
def test_each_load_gives_the_next_checkpoint(format, reader, tail):
    states = [{"x": ab.arange(n * 9000.0), "y": ab.tensor(n)} for n in (1, 0, 2)]
    file = READERS[reader](b"head" + b"-".join(map(FORMATS[format], states)) + tail)
    assert file.read(4) == b"head"
    for state, following in zip(states, [b"-", b"-", tail[:1]]):
        loaded = ab.load(file)
        assert loaded.keys() == state.keys() and all(loaded[k].equal(state[k]) for k in state)
        assert file.read(1) == following
    assert file.read(9) == tail[1:]
    with pytest.raises(CheckpointError, match="at its end"):
        ab.load(file)


@pytest.mark.parametrize("reader", READERS)
def test_pytorchs_files_follow_each_other(reader):
    names = "torch", "torch_legacy", "torch", "autobit"
    parts = [(FIXTURES / f"written_by_{name}.pt").read_bytes() for name in names]
    file = READERS[reader](b"".join(parts) + b"tail")
    assert [ab.load(file)["z"].tolist() for _ in names] == [[1 + 2j, 3 - 4j]] * 4
    assert file.read(9) == b"tail"


@pytest.mark.parametrize("reader", ["memory", "buffered"])
def test_archives_whose_offsets_count_from_the_start_of_the_stream(reader):
    data = b"head"
    for n in range(3):
        data = rezipped(saved(ab.tensor(n)), before=data)
    file = READERS[reader](data)
    file.read(4)
    assert [ab.load(file).item() for _ in range(3)] == [0, 1, 2]


@pytest.mark.parametrize("reader", ["memory", "trickle", "buffered"])
def test_a_checkpoint_inside_a_tensor_is_only_data(reader):
    inner = ab.tensor(list(saved(ab.ones(2))), dtype=ab.uint8)
    file = READERS[reader](saved(inner) + saved(7))
    assert ab.load(file).equal(inner) and ab.load(file) == 7


@pytest.mark.parametrize("reader", ["memory", "buffered"])
@pytest.mark.parametrize("format", ["zip", "zip with sizes first"])
def test_a_truncated_checkpoint_is_not_taken_for_the_next(format, reader):
    first, second = (FORMATS[format](ab.full((3,), n)) for n in (1, 2))
    for length in range(4, len(first) - 22, 7):
        try:
            loaded = ab.load(READERS[reader](first[:length] + second))
        except CheckpointError:
            continue
        assert loaded.tolist() == [1] * 3


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
@pytest.mark.parametrize("is_zip", [True, False])
def test_compressed_files(library, is_zip, tmp_path):
    for n, mode in enumerate(["wb", "ab"]):
        with library.open(tmp_path / "x", mode) as file:
            ab.save(ab.full((2,), n), file, _use_new_zipfile_serialization=is_zip)
    with library.open(tmp_path / "x") as file:
        assert [ab.load(file).tolist() for _ in range(2)] == [[0, 0], [1, 1]]


@pytest.mark.parametrize("is_zip", [True, False])
def test_the_bytes_do_not_depend_on_the_file(is_zip, tmp_path):
    x, path, options = ab.arange(50), tmp_path / "x", {"_use_new_zipfile_serialization": is_zip}
    alone = saved(x, **options)
    for mode in "wb", "ab":
        with open(path, mode) as file:
            file.write(b"head")
            ab.save(x, file, **options)
    assert path.read_bytes() == (b"head" + alone) * 2
    ab.save(x, trickle := Trickle(), **options)
    assert trickle.file.getvalue() == alone
    chunks = []
    ab.save(x, type("Uncounted", (), {"write": staticmethod(chunks.append)})(), **options)
    assert b"".join(chunks) == alone


@pytest.mark.parametrize("buffering", [0, -1])
@pytest.mark.parametrize("is_zip", [True, False])
def test_a_load_does_not_wait_for_a_pipe_to_close(is_zip, buffering):
    source, sink = os.pipe()
    with open(source, "rb", buffering) as reader, open(sink, "wb", buffering) as writer:
        for size in *range(40), 100_000:
            arguments = ab.ones(size, dtype=ab.uint8), writer
            options = {"_use_new_zipfile_serialization": is_zip}
            thread = threading.Thread(target=ab.save, args=arguments, kwargs=options)
            thread.start()
            assert ab.load(reader).sum().item() == size
            thread.join()


@pytest.mark.posix
def test_a_full_pipe_that_does_not_block_is_an_error():
    source, sink = os.pipe()
    os.set_blocking(sink, False)
    with open(source, "rb"), open(sink, "wb", 0) as writer, pytest.raises(BlockingIOError):
        ab.save(ab.ones(1 << 20), writer)


def test_a_file_without_checksums(tmp_path):
    data = saved(ab.tensor([1.5, 2.5]))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        sums = [record.CRC.to_bytes(4, "little") for record in archive.infolist()]
    with pytest.raises(CheckpointError, match="CRC"):
        ab.load(io.BytesIO(data.replace(sums[0], bytes(4))))
    for checksum in sums:
        data = data.replace(checksum, bytes(4))
    assert ab.load(io.BytesIO(data)).tolist() == [1.5, 2.5]


def test_records_of_64_bit_size_in_a_stream(monkeypatch):
    monkeypatch.setattr("autobit.serialization.archive._ZIP64_FROM", 0)
    data = saved([ab.full((2,), 1.5), ab.ones(0)])
    assert data.index(ab.full((2,), 1.5).numpy().tobytes()) % 64 == 0
    file = Trickle(data * 2)
    assert [ab.load(file)[0].tolist() for _ in range(2)] == [[1.5, 1.5]] * 2
