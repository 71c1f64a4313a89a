"""The base of the layers whose `repr` lists some of their attributes."""

from __future__ import annotations

from autobit.nn.modules.module import Module


class Configured(Module):
    """`repr` shows the attributes named in `_settings`, and `inplace` where it is on."""

    _settings: tuple[str, ...] = ()

    def extra_repr(self) -> str:
        names = self._settings + ("inplace",) * bool(getattr(self, "inplace", False))
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
