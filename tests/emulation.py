"""Run pytest on another system's Python: ARM Linux under QEMU, or Windows under Wine.

    python tests/emulation.py arm|windows [arguments of pytest]

The first run fetches that Python and its wheels into build/. It shows what works there, and says
nothing about speed.
"""

import configparser
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = "3.11"
FOR_TESTS = "hypothesis joblib matplotlib pygraphviz pytest pytest-xdist safetensors tensorboard"
RANDOM_BYTES = "LIBRARY bcryptprimitives.dll\nEXPORTS ProcessPrng = advapi32.SystemFunction036\n"


def require(program, source):
    if not shutil.which(program):
        sys.exit(f"{program} is missing; install {source}")


def install_wheels(site, platforms, *more):
    (setup := configparser.ConfigParser()).read(ROOT / "setup.cfg")
    packages = [*setup["options"]["install_requires"].split(), *FOR_TESTS.split(), *more]
    options = [f"--target={site}", f"--python-version={PYTHON}", "--only-binary=:all:"]
    options += [f"--platform={platform}" for platform in platforms]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, *packages], check=True)
    (site / "autobit.pth").write_text(os.path.relpath(ROOT, site))


class Arm:
    home = ROOT / "build" / "arm"
    command = (home / "usr/bin/python",)

    def __init__(self):
        require("qemu-aarch64-static", "Debian's qemu-user-static")

    def install(self):
        require("mmdebstrap", "Debian's mmdebstrap")
        options = ["--variant=extract", "--architectures=arm64", "--include=python3,libstdc++6"]
        mirror = "http://deb.debian.org/debian"
        subprocess.run(
            ["mmdebstrap", "--quiet", *options, "bookworm", self.home, mirror], check=True
        )
        platforms = [f"manylinux{x}_aarch64" for x in ("2014", "_2_26", "_2_27", "_2_28", "_2_34")]
        install_wheels(self.home / "usr/lib/python3/dist-packages", platforms)
        # Python takes this script for its own executable, so its children need no binfmt_misc.
        (script,), home = self.command, shlex.quote(str(self.home))
        emulator = f'qemu-aarch64-static -L {home} -cpu neoverse-n1 -0 "$0"'
        script.write_text(f'#!/bin/sh\nexec {emulator} {home}/usr/bin/python{PYTHON} "$@"\n')
        script.chmod(0o755)
        library = self.home / f"usr/lib/python{PYTHON}"
        subprocess.run([sys.executable, "-m", "compileall", "-qq", "-j0", library], check=False)


class Windows:
    home = ROOT / "build" / "windows"
    command = "wine", home / "python/python.exe"

    def __init__(self):
        require("wine", "Debian's wine and wine64")
        os.environ.update(WINEPREFIX=str(self.home / "wine"), WINEDEBUG="-all")
        # Microsoft's C runtime, which comes with that Python; and no dialog, whatever happens.
        os.environ["WINEDLLOVERRIDES"] = "ucrtbase=n,b;winedbg.exe,mscoree,mshtml=d"

    def install(self):
        require("micromamba", "it from conda-forge")
        require("ld", "Debian's binutils")
        options = ["--platform=win-64", f"--prefix={self.home / 'python'}", "--channel=conda-forge"]
        subprocess.run(["micromamba", "create", "-qy", *options, f"python={PYTHON}"], check=True)
        # pip picks a package's dependencies for the system that it runs on.
        install_wheels(self.home / "python/Lib/site-packages", ["win_amd64"], "colorama")
        # Wine 8 lacks the library from which wheels written in Rust take random bytes.
        (exports := self.home / "random.def").write_text(RANDOM_BYTES)
        library = self.home / "python/bcryptprimitives.dll"
        subprocess.run(["ld", "-mi386pep", "--shared", "-e0", "-o", library, exports], check=True)
        subprocess.run(["wine", "winecfg", "-v", "win10"], check=True)


if __name__ == "__main__":
    name, *arguments = sys.argv[1:]
    system = {"arm": Arm, "windows": Windows}[name]()
    if not (installed := system.home / ".installed").exists():
        shutil.rmtree(system.home, ignore_errors=True)
        system.home.mkdir(parents=True)
        system.install()
        installed.touch()
    pytest = ["-m", "pytest", "-o", f"cache_dir=build/{name}/cache", *arguments]
    # Under Wine, Python cannot start on streams that are files.
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*system.command, *pytest], cwd=ROOT, **streams) as tests:
        while output := tests.stdout.read1():
            os.write(sys.stdout.fileno(), output)
    sys.exit(tests.returncode)
