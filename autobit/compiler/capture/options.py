"""The options of optimizers, which need no guard while only `live_numbers` reads them.

That is known only if each use that the user's code makes of a group names its key outright, as in
`group["params"]`. Any other use makes the groups state, like any list of dicts.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

from autobit.compiler.capture.facts import ITEM
from autobit.compiler.capture.kinds import is_a, member_of
from autobit.compiler.capture.names import (
    Step,
    is_whole_argument,
    simple_call_around,
    steps_of,
    subscript_of,
)
from autobit.compiler.capture.snapshot import WHOLE_GROUPS, Snapshot
from autobit.optim.optimizer import LIVE_OPTIONS, SWITCHES, Group, Optimizer
from autobit.tensor import Tensor

GROUPS = "param_groups"
_SUBSCRIPTS = ("BINARY_SUBSCR", "STORE_SUBSCR", "DELETE_SUBSCR", "COPY")  # the last is for `+=`
_BEFORE_A_LOOP = (
    "BUILD_LIST", "BUILD_MAP", "BUILD_SET", "GET_ITER", "LABEL", "LOAD_FAST_AND_CLEAR", "SWAP",
)  # fmt: skip

Keys = Iterator[str | None]  # None is for a use that is not understood


def visit_groups(
    snapshot: Snapshot, optimizer: Optimizer, members: dict[str, Any], path: str
) -> None:
    groups = snapshot.facts.add(ITEM, members, GROUPS, path)
    for n, group in enumerate(snapshot.facts.add_items(groups, list, path)):
        snapshot.groups[id(group)] = f"{path}[{n}]"
        _visit_options(snapshot, group, f"{path}[{n}]")
    state = members.get("state")
    if member_of(type(optimizer), "_SCALARS") and is_a(state, dict) and not dict.__len__(state):  # type: ignore[arg-type]
        expect = functools.partial(setattr, snapshot, "expects_a_set_up", True)
        snapshot.triggers.on_first([("call", "step")], expect)
    triggers = [WHOLE_GROUPS, ("string", GROUPS), ("all of", id(optimizer))]
    snapshot.triggers.on_first(triggers, lambda: snapshot.queue.append((groups, path)))


def _visit_options(snapshot: Snapshot, group: Group, path: str) -> None:
    def follow(key: str) -> None:
        snapshot.note(ITEM, group, key, f"{path}[{key!r}]")
        if key in LIVE_OPTIONS:
            snapshot.read_of_schedule = f"{path}[{key!r}]"

    snapshot.note_keys(group, path, at_once=False)
    snapshot.triggers.on_first([("word", GROUPS)], lambda: snapshot.facts.add_keys(group, path))
    for key, value in group.items():
        if key in LIVE_OPTIONS and not is_a(value, Tensor):
            snapshot.triggers.on_first([("option", key)], functools.partial(follow, key))
        elif key in LIVE_OPTIONS:
            snapshot.tensor_options.append(value)
            snapshot.note(ITEM, group, key, f"{path}[{key!r}]")
        else:
            follow(key)
        if key in SWITCHES:
            snapshot.facts.add("(not {owner}[{key}])", group, key, f"{path}[{key!r}]")


@functools.lru_cache(maxsize=1024)
def keys_named(code: CodeType) -> frozenset[str | None]:
    """The keys that this code uses in the groups of optimizers."""
    steps = steps_of(code)
    uses = [n for n, x in enumerate(steps) if x.value == GROUPS and x.op != "STORE_ATTR"]
    if any(steps[n].op != "LOAD_ATTR" for n in uses):
        return frozenset([None])
    return frozenset(key for n in uses for key in _of_list(code, steps, n))


def _of_list(code: CodeType, steps: Sequence[Step], n: int, *, is_variable: bool = False) -> Keys:
    """Step `n` gives the groups, or some of them. They are followed into one variable."""
    if steps[n + 1].op == "STORE_FAST" and not is_variable:
        for k in _loads(code, steps, n + 1):
            yield from _of_list(code, steps, k, is_variable=True) if k is not None else [None]
    elif steps[n + 1].op == "UNPACK_SEQUENCE":
        for place in range(steps[n + 1].value):
            yield from _of_unpacked(code, steps, n, place)
    elif last := subscript_of(steps, n):
        is_slice = "SLICE" in steps[last].op + steps[last - 1].op
        is_slice |= type(steps[last - 1].value) is slice
        if is_slice:
            yield from _of_list(code, steps, last, is_variable=is_variable)
        else:
            yield from _of_group(code, steps, last)
    elif call := simple_call_around(steps, n):
        name, position, last = call
        if name == "zip" or (name, position) == ("enumerate", 0):
            yield from _of_iterable(code, steps, last, position if name == "zip" else 1)
        elif name in ("list", "reversed", "tuple"):
            yield from _of_list(code, steps, last, is_variable=is_variable)
        elif name != "len":
            yield None
    else:
        yield from _of_iterable(code, steps, n, None)


def _of_iterable(code: CodeType, steps: Sequence[Step], n: int, place: int | None) -> Keys:
    """Step `n` gives the groups, or else tuples that have a group at `place`."""
    if [x.op for x in steps[n + 1 : n + 3]] in (["GET_ITER", "CALL"], ["GET_ITER", "PRECALL"]):
        inner = [x for x in code.co_consts if type(x) is CodeType and ".0" in x.co_varnames]
        for comprehension in inner:
            own = steps_of(comprehension)
            yield from _of_loop(comprehension, own, [x.value for x in own].index(".0"), place)
    else:
        yield from _of_loop(code, steps, n, place)


def _of_loop(code: CodeType, steps: Sequence[Step], n: int, place: int | None) -> Keys:
    start = next(k for k in range(n + 1, len(steps)) if steps[k].op not in _BEFORE_A_LOOP)
    if steps[start].op != "FOR_ITER":
        yield None
    elif place is None:
        yield from _of_group(code, steps, start)
    else:
        yield from _of_unpacked(code, steps, start, place)


def _of_unpacked(code: CodeType, steps: Sequence[Step], n: int, place: int) -> Keys:
    """Step `n` gives a sequence that has a group at `place`."""
    ops = [x.op for x in steps[n + 1 : n + place + 3]]
    is_plain = ops == ["UNPACK_SEQUENCE", *["STORE_FAST"] * (place + 1)]
    yield from _of_group(code, steps, n + 1 + place) if is_plain else [None]


def _of_group(code: CodeType, steps: Sequence[Step], n: int) -> Keys:
    """Step `n` gives a group."""
    for k in _loads(code, steps, n + 1) if steps[n + 1].op == "STORE_FAST" else [n]:
        if k is None or steps[k + 1].op != "CONTAINS_OP":
            yield None if k is None else _key_after(steps, k)


def _loads(code: CodeType, steps: Sequence[Step], n: int) -> list[int | None]:
    """The steps that load the variable which step `n` stores. None is for those of inner code."""
    name = steps[n].value
    if name in code.co_cellvars:
        return [None]
    return [k for k, x in enumerate(steps) if x[:2] == ("LOAD_FAST", name)]


def _key_after(steps: Sequence[Step], n: int) -> str | None:
    first, second = [*steps[n + 1 : n + 3], steps[-1]][:2]
    if first.op == "LOAD_CONST" and second.op in _SUBSCRIPTS:
        key = first.value
    elif first[:2] == ("LOAD_METHOD", "get") and second.op == "LOAD_CONST":
        key = second.value if is_whole_argument(steps, n + 2) else None
    else:
        return None
    return key if type(key) is str else None
