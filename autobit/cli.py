"""The `autobit` command."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import importlib.util
import os
import runpy
import sys
from collections.abc import Iterator, Sequence

from autobit.compat.torch_name import install_as_torch
from autobit.core.loading import load_module
from autobit.version import RELEASE


def _demo(options: argparse.Namespace) -> None:
    load_module("autobit.demo.classifier").main()


@contextlib.contextmanager
def _explaining_extensions() -> Iterator[None]:
    """The loader names only the shared library of PyTorch's that a compiled module lacks."""
    try:
        yield
    except (ImportError, OSError) as error:
        if "libc10" in str(error) or "libtorch" in str(error):
            error.add_note(
                "autobit cannot load an extension that was compiled against PyTorch's C++ library; "
                "install a build of that package without it, or run this on PyTorch"
            )
        raise


def _run(options: argparse.Namespace) -> None:
    """Run a script or module as `python` would, with autobit as `torch`."""
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command:
        options.fail("give a script, or -m and a module")
    target = command[0]
    if not (options.module or os.path.exists(target)):
        options.fail(f"there is no file {target!r}")
    install_as_torch()
    sys.argv = command
    sys.path.insert(0, os.getcwd() if options.module else os.path.dirname(os.path.realpath(target)))
    if options.module and importlib.util.find_spec(target.partition(".")[0]) is None:
        options.fail(f"there is no module {target!r}")
    with _explaining_extensions(), contextlib.ExitStack() as stack:
        if options.explain:
            report = load_module("autobit.stream.report").LoopReport()
            stack.callback(print, report, file=sys.stderr)
            stack.enter_context(report)
        if options.module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(target, run_name="__main__")


def main(argv: Sequence[str] | None = None) -> None:
    """Carry out a command line; by default, that of this process."""
    parser = argparse.ArgumentParser(prog="autobit", description="Autograd with lazy math bits.")
    parser.add_argument("--version", action="version", version=f"autobit {RELEASE}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="train a complex-valued classifier on the UCI digits")
    demo.set_defaults(action=_demo)

    run = commands.add_parser(
        "run",
        help="run a PyTorch script, unmodified, on autobit",
        usage="autobit run [-h] [--explain] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Run a script with `torch` and its submodules resolving to autobit.",
    )
    run.add_argument("-m", dest="module", action="store_true", help="run a module, as python -m")
    run.add_argument(
        "--explain",
        action="store_true",
        help="at the end, say what share of the ops ran fused, and which lines were in the way",
    )
    run.add_argument("command", nargs=argparse.REMAINDER, help="the script and its own arguments")
    run.set_defaults(action=_run, fail=run.error)

    options = parser.parse_args(argv)
    options.action(options)
