"""The `autobit` command."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from autobit.demo import classifier
from autobit.version import __version__


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="autobit", description="Autograd with lazy math bits.")
    parser.add_argument("--version", action="version", version=f"autobit {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    demo = commands.add_parser("demo", help="train a complex-valued classifier on the UCI digits")
    demo.set_defaults(run=classifier.main)
    parser.parse_args(argv).run()
