"""A save that is cut short, and files that have been damaged."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import autobit as ab

# Each child saves under a limit on the size of a file. Python ignores the signal for exceeding it,
# which makes the write fail as on a full disk; by default the signal kills, with no cleaning up.
SAVES_CUT_SHORT = """
import errno, os, resource, signal, sys
import autobit as ab

path, is_zip, action = sys.argv[1], sys.argv[2] == "True", getattr(signal, sys.argv[3])
new = {"first": ab.zeros(5000), "second": ab.zeros(5000)}
ab.save(new, whole := path.replace("model", "whole"), _use_new_zipfile_serialization=is_zip)
size = os.path.getsize(whole)
os.remove(whole)
for limit in 0, 100, size // 2, size - 100, size - 1:
    if not os.fork():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        try:
            ab.save(new, path, _use_new_zipfile_serialization=is_zip)
        except OSError as error:
            os._exit(error.errno == errno.EFBIG)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def run(*arguments):
    command = [sys.executable, "-Wignore::DeprecationWarning", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


@pytest.mark.parametrize(
    ("name", "is_zip"), [("model.pt", True), ("model.pt", False), ("model.safetensors", True)]
)
@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.slow
@pytest.mark.posix
def test_a_save_that_is_cut_short_leaves_the_old_file(tmp_path, name, is_zip, is_killed):
    path = tmp_path / name
    ab.save({"old": ab.ones(3)}, path)
    old = path.read_bytes()
    codes = run("-c", SAVES_CUT_SHORT, path, is_zip, "SIG_DFL" if is_killed else "SIG_IGN").split()
    assert codes == [str(-signal.SIGXFSZ if is_killed else 1)] * 5
    assert path.read_bytes() == old
    drafts = [x.suffix for x in tmp_path.iterdir() if x != path]
    assert drafts == [".partial"] * 5 * is_killed
    ab.save({"new": ab.ones(1)}, path)
    assert list(ab.load(path)) == ["new"]


@pytest.mark.slow
@pytest.mark.linux
def test_damaged_files_give_a_value_or_a_clear_error():
    report = run(Path(__file__).with_name("fuzz_checkpoints.py"), "--cases", 2700, "--seed", 0)
    counts = re.findall(r"(\d+) opened, (\d+) refused", report)
    assert len(counts) == 9 and all(int(opened) and int(refused) for opened, refused in counts)


@pytest.mark.slow
def test_a_process_that_dies_before_the_rename_leaves_the_old_file(tmp_path):
    ab.save(ab.ones(3), path := tmp_path / "x.pt")
    code = "import autobit, os, sys; os.fsync = lambda _: os._exit(7); autobit.save(0, sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 7
    assert ab.load(path).tolist() == [1, 1, 1]
