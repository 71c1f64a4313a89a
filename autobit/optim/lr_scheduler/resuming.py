"""Taking back what making a schedule did to an optimizer that was loaded before it.

A new schedule sets the rates, and perhaps the momenta, of its first epoch. Only when its state is
loaded does it turn out that the optimizer had the right ones. They cannot come from that state,
since another schedule or the user may have changed them after its last step.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from autobit.optim.optimizer import Group

if TYPE_CHECKING:
    from autobit.optim.lr_scheduler.base import LRScheduler

# An attribute of the optimizer, from the making of a schedule until the next step of one.
_NOTE = "_changes_by_new_schedules"


class _Change(NamedTuple):
    group: Group  # loading the optimizer replaces it, and so voids the change
    before: Group  # empty, unless the group came from a run with a schedule
    after: Group
    last_schedule: int | None = None

    def undone(self) -> Group:
        """The options from before, except where the user has set others since."""
        return {
            key: self.before[key] if value is self.after.get(key) else value
            for key, value in self.group.items()
            if key in self.before
        }


def _changes(schedule: LRScheduler) -> list[_Change]:
    return vars(schedule.optimizer).get(_NOTE, [])


def before_making(schedule: LRScheduler) -> None:
    """Note the options, as they were before the first of the schedules that are being made."""
    earlier = {id(change.group): change for change in _changes(schedule)}

    def begun(group: Group) -> _Change:
        if (change := earlier.get(id(group))) is not None:
            return change._replace(before=change.undone(), after={**group})
        return _Change(group, {**group} if "initial_lr" in group else {}, {**group})

    vars(schedule.optimizer)[_NOTE] = list(map(begun, schedule.optimizer.param_groups))


def after_making(schedule: LRScheduler) -> None:
    """Note the options that a new schedule has left."""
    changes = _changes(schedule)
    changes[:] = [x._replace(after={**x.group}, last_schedule=id(schedule)) for x in changes]


def undo_making(schedule: LRScheduler) -> None:
    """Give the groups their options back, unless a later schedule has built on the new ones."""
    changes = _changes(schedule)
    if changes and changes[0].last_schedule == id(schedule):
        for change in changes:
            change.group.update(change.undone())
        forget(schedule)


def forget(schedule: LRScheduler) -> None:
    """Let the changes stand."""
    vars(schedule.optimizer).pop(_NOTE, None)
