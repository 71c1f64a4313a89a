"""Seeded random training loops, in which surprises arrive late."""

import contextlib
import functools
import random
import re
import textwrap
from typing import NamedTuple
from unittest import mock

import numpy as np

import autobit as torch

from . import loop_parts as parts
from .observing import observe

# The steps that a setting needs to defer a loop, and those after them in which surprises come.
WARM_STEPS, LATE_STEPS = {"always": 6, "auto": 60}, 10
STATE = ["buffer", "row", "mean", "state", "shared", "total", "data"]
# Some runs have these limits of the stream's, so that a short loop meets what they bring about.
LOW_LIMITS = {
    "cursor._MOST_STEPS": 60,
    "policy._LONGEST_TRACE": 5,
    "policy._MOST_BYTES": 200,
    "policy._SHORTEST_CYCLE": 2,
    "numbers._MOST_SIZES": 1,
    "handover._MOST_HANDOVERS": 1,
    "recording._LARGEST_COPY": 40,
    "policy._RIPE": 2,
    "policy._REPAID": 4,
    "policy._MOST_MISFORTUNE": 1,
    "policy._REST": 3,
    "policy._FIRST_ALLOWANCE": 180,
    "policy._SLEEP_FOR_EACH_BEAT": 1,
    "policy._MOST_JOINS": 0,
}
# Most loops do without these in their steady part, since they keep backward from being deferred.
DISRUPTIVE = re.compile(
    r"\.data|halve|Doubling|retain_grad|checkpoint|grad_fn|_version|squeeze_|out=|> 0\]"
    r"|create_graph"
)
INSIDE = -1  # the position of a surprise that comes when a hook or a Function calls `inside()`
PARAMETERS = ["w", "u", "bias", "gain"]


@functools.lru_cache(maxsize=4096)
def _code(line):
    return compile(line, "<loop>", "exec")


class Surprise(NamedTuple):
    steps: range
    position: int
    code: str
    wraps: bool  # it runs in place of the line at its position, and not before it


class Loop(NamedTuple):
    """As a program, it goes on after any error, which it logs with its place."""

    setup: tuple
    lines: tuple
    steps: int
    surprises: tuple = ()
    low_limits: tuple = ()

    def __call__(self, see):
        names = {**parts.NAMES, "see": see}
        parts.with_default_dtype(torch.float64, self._run, names, see)

    def _run(self, names, see):
        def attempt(code, place):
            see.place = f"{place}: {code}"
            try:
                exec(_code(code), names)
            except Exception as error:
                see(error)

        def inside():
            while waiting:
                attempt(waiting.pop().code, f"step {step}, inside")

        names["inside"] = inside
        for line in self.setup:
            exec(_code(line), names)
        for step in range(self.steps):
            names["step"] = step
            due = [x for x in self.surprises if step in x.steps]
            waiting = [x for x in due if x.position == INSIDE]
            for position, line in enumerate(self.lines):
                names["line"] = _code(line)
                for surprise in (x for x in due if x.position == position):
                    if surprise.wraps:
                        line = surprise.code
                    else:
                        attempt(surprise.code, f"step {step}")
                attempt(line, f"step {step}")
            if step % 8 == 3:
                names["old_loss"], names["old_y"] = names["loss"], names["y"]
        for name in sorted(names):
            if isinstance(names[name], torch.Tensor):
                attempt(f"see({name})", "the end")
        attempt("see(kept[-8:], optimizer.state_dict(), norm.state_dict())", "the end")
        attempt("see(shared_array, torch.get_rng_state(), own.get_state())", "the end")

    def __str__(self):
        body = [f"# inside, at {x.steps}: {x.code}" for x in self.surprises if x.position == INSIDE]
        for position, line in enumerate(self.lines):
            for x in (x for x in self.surprises if x.position == position):
                note = "  # in place of the next line" * x.wraps
                body.append(f"if step in {x.steps}:{note}\n{textwrap.indent(x.code, '    ')}")
            body.append(line)
        setup = [line for line in self.setup if line != parts.SETUP]
        loop = f"for step in range({self.steps}):"
        setup += [f"# {name} = {LOW_LIMITS[name]}" for name in self.low_limits]
        return "\n".join([*setup, loop, textwrap.indent("\n".join(body), "    ")])

    def is_sound(self):
        """Whether it runs with no error, and its values stay moderate."""
        log, _ = observe(self, "never")
        ends = [seen[0] for place, seen in log if place.startswith("the end")]
        if any(isinstance(seen[0], str) and "Error(" in seen[0] for _, seen in log):
            return False
        return all(np.all(abs(x["values"]) < 1e3) for x in ends if isinstance(x, dict))


class Author:
    def __init__(self, seed):
        self.random, self.results = random.Random(seed), ["x"]

    def line(self, templates, results=None):
        choose, results = self.random.choice, results or self.results
        a, b = (choose(results[-2:] + results) for _ in range(2))
        return choose(templates).format(
            a=a,
            b=b,
            new=f"t{len(results)}",
            p=choose(PARAMETERS),
            w=choose(PARAMETERS[:2]),
            v=choose(PARAMETERS[2:]),
            t=choose([a, a, b, "y", "loss", choose(PARAMETERS), choose(STATE)]),
        )

    def loop(self):
        """Lines are added one by one, and stay if the loop is still sound."""
        choose, chance = self.random.choice, self.random.random
        dtype, is_smooth = choose(["float64", "float64", "complex128"]), chance() < 0.7
        setup = f"dtype = torch.{dtype}", parts.SETUP, self.line(parts.OPTIMIZERS)
        sections = {
            "body": [self.line(parts.BATCHES), self.line(parts.LABELS)],
            "y": ["y = x @ w + bias"],
            "loss": ["loss = y.real.sin().mean()"],
            "backward": ["loss.backward()"],
            "update": [parts.UPDATES[0]],
            "end": [],
        }

        def whole():
            return Loop(setup, tuple(line for x in sections.values() for line in x), 3)

        def add(section, line, replaces=False):
            if is_smooth and section != "update" and DISRUPTIVE.search(line):
                return False
            before = sections[section]
            sections[section] = [line] if replaces else [*before, line]
            if not (is_sound := whole().is_sound()):
                sections[section] = before
            return is_sound

        if chance() < 0.25:
            # The carried state keeps its tape until every second step.
            sections["backward"] = ["if step % 2:\n    loss.backward(); state = state.detach()"]
        kinds = (
            choose([parts.BODY, parts.BODY, parts.BODY_OF_ALIASES])
            + [parts.READS] * (chance() < 0.5)
            + [parts.USERS_CODE] * choose([0, 2, 4])
        )
        for _ in range(self.random.randint(4, 12)):
            line, new = self.line(choose(kinds)), f"t{len(self.results)}"
            if add("body", line) and f"{new} =" in line:
                self.results.append(new)
                add("y", f"y = ({' + '.join(self.results)}) / 4 @ w + bias", replaces=True)
        add("loss", self.line(parts.LOSSES), replaces=True)
        add("backward", self.line(parts.BACKWARDS), replaces=True)
        add("update", self.line(parts.UPDATES), replaces=True)
        for section, templates in [
            ("loss", parts.AROUND_BACKWARD),
            ("backward", parts.AROUND_BACKWARD),
            ("backward", parts.AFTER_BACKWARD),
            ("end", parts.AROUND_BACKWARD),
            ("end", parts.READS),
        ]:
            if chance() < 0.4:
                add(section, self.line(templates))
        return whole()

    def surprise(self, loop, template, steps):
        position, wraps = self.random.randrange(len(loop.lines)), template in parts.WRAPPERS
        if not wraps and "inside" in "".join(loop.lines) and self.random.random() < 0.5:
            position = INSIDE
        before = "".join(loop.lines[:position])
        fresh = [x for x in (*self.results, "y") if f"{x} =" in before]
        return Surprise(steps, position, self.line([template], fresh), wraps)

    def surprised(self, loop, setting):
        """The loop with a few surprises. Some come often enough to be deferred themselves."""
        choose, surprises = self.random.choice, []
        end = WARM_STEPS[setting] + LATE_STEPS
        for _ in range(choose([1, 2, 3, 4, 6])):
            start = self.random.randrange(WARM_STEPS[setting], end - 4)
            once, often = range(start, start + 1), range(start, start + 4)
            template = choose(parts.WRAPPERS if self.random.random() < 0.15 else parts.SURPRISES)
            steps = choose([once, once, often, range(1, end), range(0, end, 2)])
            surprises.append(self.surprise(loop, template, steps))
        for _ in range(choose([0, 0, 1, 3])):
            surprises.append(self.surprise(loop, parts.END_OF_A_TRACE, range(end)))
        limits = self.random.sample([*LOW_LIMITS], choose([0, 0, 2, 6]))
        return loop._replace(steps=end, surprises=tuple(surprises), low_limits=tuple(limits))

    def surprised_once(self, loop, template):
        step = WARM_STEPS["always"]
        surprise = self.surprise(loop, template, range(step, step + 1))
        return loop._replace(steps=step + 2, surprises=(surprise,))


def disagreement(loop, setting):
    """How a loop differs from eager mode, if it does; and the ops that ran fused."""
    with contextlib.ExitStack() as patches:
        for name in loop.low_limits:
            patches.enter_context(mock.patch(f"autobit.stream.{name}", LOW_LIMITS[name]))
        if "recording._LARGEST_COPY" in loop.low_limits:
            # The same keys then stand for other programs.
            patches.enter_context(mock.patch("autobit.stream.pieces._programs", {}))
        (wanted, _), (got, fused) = observe(loop, "never"), observe(loop, setting)
    return got.difference(wanted), fused


def shrunk(loop, setting):
    """A loop that disagrees, without the surprises and lines that it can do without."""

    def without_line(n):
        moved = [x._replace(position=x.position - (x.position > n)) for x in loop.surprises]
        return loop._replace(lines=loop.lines[:n] + loop.lines[n + 1 :], surprises=tuple(moved))

    def kept_if_it_fails(smaller):
        return smaller if disagreement(smaller, setting)[0] else loop

    for surprise in loop.surprises:
        others = tuple(x for x in loop.surprises if x is not surprise)
        loop = kept_if_it_fails(loop._replace(surprises=others))
    for name in loop.low_limits:
        others = tuple(x for x in loop.low_limits if x != name)
        loop = kept_if_it_fails(loop._replace(low_limits=others))
    for n in reversed(range(len(loop.lines))):
        loop = kept_if_it_fails(without_line(n))
    return loop
