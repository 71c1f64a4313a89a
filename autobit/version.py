"""The release number, and what `torch.version` tells about a build."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

RELEASE = "0.1.0"
TORCH_RELEASE = "2.13.0"  # the PyTorch whose API autobit follows

# It is not built against a toolkit.
cuda = hip = xpu = None
debug = False


def _rank(version: object) -> tuple[list[int], bool] | None:
    """The release numbers without trailing zeros, and whether this is no pre-release."""
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    match = re.match(r"v?(\d+(?:\.\d+)*)([.-]?(?:a|b|rc|dev))?", text)
    if match is None:
        return None
    numbers = [int(part) for part in match[1].split(".")]
    while numbers and not numbers[-1]:
        numbers.pop()
    return numbers, match[2] is None


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def method(self: str, other: object) -> bool:
        mine, theirs = _rank(self), _rank(other)
        return compare(str(self), other) if None in (mine, theirs) else compare(mine, theirs)

    return method


class Version(str):
    """A string that compares as a version with strings and tuples, so "2.13" is above "2.9"."""

    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __hash__ = str.__hash__


__version__ = Version(RELEASE)
