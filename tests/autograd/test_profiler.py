import pytest

import autobit as ab


@pytest.mark.parametrize(("enabled", "names"), [(True, ["range", "exp"]), (False, [])])
def test_the_older_spelling(enabled, names):
    x, profiler = ab.ones(2), ab.autograd.profiler
    with profiler.profile(enabled, record_shapes=True) as prof, profiler.record_function("range"):
        x.exp()
    assert [event.name for event in prof.function_events] == names
    assert ("exp" in str(prof)) == enabled
