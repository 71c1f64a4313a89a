import autobit
from autobit import func


def test_debug_unwrap_shows_every_sample():
    x, seen = autobit.arange(12.0).view(2, 3, 2), []
    func.vmap(func.vmap(lambda row: seen.append(func.debug_unwrap(row[1] * 2).tolist()) or row))(x)
    assert seen == [[[2, 6, 10], [14, 18, 22]]]


def test_a_functionalized_function_still_writes_to_its_argument():
    x = autobit.ones(2)
    assert func.functionalize(lambda x: x[0].add_(1) * 2)(x).item() == 4 and x.tolist() == [2, 1]
