"""The switches of the whole process."""

import pytest

import autobit as ab


@pytest.mark.parametrize(("name", "level"), [("default", 0), ("warn", 1), ("error", 2)])
def test_the_debug_mode_is_the_two_flags_of_determinism(name, level):
    try:
        for mode in name, level:
            ab.use_deterministic_algorithms(level == 0)
            ab.set_deterministic_debug_mode(mode)
            assert ab.get_deterministic_debug_mode() == level
            assert ab.are_deterministic_algorithms_enabled() == (level > 0)
            assert ab.is_deterministic_algorithms_warn_only_enabled() == (level == 1)
    finally:
        ab.use_deterministic_algorithms(False)


@pytest.mark.parametrize(
    ("mode", "error"),
    [(3, RuntimeError), ("on", RuntimeError), (1.0, TypeError), (None, TypeError)],
)
def test_an_unknown_debug_mode_is_refused(mode, error):
    with pytest.raises(error, match="pass 0, 1, 2"):
        ab.set_deterministic_debug_mode(mode)
    assert ab.get_deterministic_debug_mode() == 0
