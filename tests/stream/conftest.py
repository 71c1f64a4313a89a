import pytest

from autobit.core import deferring
from autobit.stream import pieces


@pytest.fixture
def default_policy(monkeypatch):
    monkeypatch.setattr(deferring.Settings, "defer", "auto")
    deferring.restart()


@pytest.fixture
def compilations(monkeypatch):
    made, program = [], pieces.Program
    monkeypatch.setattr(pieces, "_programs", {})
    monkeypatch.setattr(pieces, "Program", lambda *args: made.append(None) or program(*args))
    return made
