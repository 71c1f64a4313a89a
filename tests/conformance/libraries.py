"""Run a script for each third-party library, on PyTorch and under `autobit run`, and compare.

    make conformance-libraries
    make conformance LIBRARIES="timm pyro"

Both sides use one environment, which has the libraries of `libraries.txt` and no PyTorch. That
stands in a folder of its own, which only its side has on the path.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
SCRIPTS = {x.stem.removeprefix("use_"): x for x in sorted(HERE.glob("scripts/use_*.py"))}
# Of the largest value in a series. Training amplifies rounding, so the later losses get more room.
TOLERANCE, LATER_TOLERANCE, FIRST_STEPS = 1e-4, 2e-3, 8


def start(name, engine, folder, environment=(), **options):
    """The process of one script, working in `folder`."""
    python = [ROOT / ".venv-libraries" / "bin" / "python", "-W", "ignore"]
    paths, launcher = [ROOT], ["-m", "autobit", "run"]
    if engine == "torch":
        paths, launcher = [ROOT / "build" / "pytorch"], [HERE / "on_pytorch.py"]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), **dict(environment)}
    command = [*python, *launcher, SCRIPTS[name]]
    return subprocess.Popen(command, cwd=folder, env=variables, text=True, **options)


def results_of(name, engine):
    """Each series that the script reports; or the end of its output, if it fails."""
    with tempfile.TemporaryDirectory() as folder:
        process = start(name, engine, folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate()[0]
        if process.returncode:
            return "\n".join(output.splitlines()[-int(os.environ.get("LINES_SHOWN", 14)) :])
        return json.loads(Path(folder, "results.json").read_text())


def reference_for(name):
    """PyTorch's results, which are kept until the script changes or the libraries are installed."""
    digest = hashlib.sha256(SCRIPTS[name].read_bytes()).hexdigest()[:16]
    kept = ROOT / "build" / "references" / f"{name}-{digest}.json"
    if kept.exists():
        return json.loads(kept.read_text())
    results = results_of(name, "torch")
    if isinstance(results, dict):
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(results))
    return results


def gap(ours, theirs):
    ours, theirs = np.array(ours), np.array(theirs)
    if ours.shape != theirs.shape or not np.isfinite([ours, theirs]).all():
        return np.inf
    return np.abs(ours - theirs).max() / (np.abs(theirs).max() or 1)


def compared(name):
    """Whether the two agree, and the lines that say so."""
    theirs = reference_for(name)
    ours = theirs if isinstance(theirs, str) else results_of(name, "autobit")
    if isinstance(ours, str):
        return False, [f"{name}: FAILS on {'PyTorch' if ours is theirs else 'autobit'}", ours]
    gaps = {key: gap(ours.get(key, []), theirs[key]) for key in theirs}
    first = {key: gap(ours.get(key, [])[:FIRST_STEPS], theirs[key][:FIRST_STEPS]) for key in theirs}
    wrong = [key for key in gaps if gaps[key] > LATER_TOLERANCE or first[key] > TOLERANCE]
    count, verdict = sum(map(len, theirs.values())), "DISAGREES" if wrong else "agrees"
    lines = [f"{name}: {verdict}, {count} values, greatest gap {max(gaps.values()):.0e}"]
    for key in wrong:
        lines.append(f"  {key}: gap {gaps[key]:.0e}, {first[key]:.0e} at first")
        lines += f"    PyTorch {theirs[key][:4]}", f"    autobit {ours.get(key, [])[:4]}"
    return not wrong, lines


def main(names):
    if unknown := set(names) - set(SCRIPTS):
        return f"there is no script for {sorted(unknown)}; choose from {list(SCRIPTS)}"
    agreed = 0
    with ThreadPoolExecutor(min(os.cpu_count(), 4)) as pool:
        for agrees, lines in pool.map(compared, names):
            agreed += agrees
            print(*lines, sep="\n", flush=True)
    print(f"{agreed} of {len(names)} libraries agree")
    return agreed < len(names)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(SCRIPTS)))
