"""What the profiler and anomaly mode add to tiny ops: before they are used, after, and while on."""

from engines import EAGER, Engine, print_table, race

ROUNDS_OF_OPS = 100
OPS = 3 * ROUNDS_OF_OPS


def tiny_ops(T):
    x, y = T.ones(4, requires_grad=True), T.ones(4)

    def run():
        for _ in range(ROUNDS_OF_OPS):
            (x * y + y).tanh()

    return run


def inside(T, tool):
    run = tiny_ops(T)
    block = T.profiler.profile if tool == "profile" else T.autograd.detect_anomaly

    def watched():
        with block():
            run()

    return watched


def after(T, tool):
    inside(T, tool)()
    return tiny_ops(T)


def profiler_cost():
    with Engine("autobit", **EAGER) as fresh, Engine("autobit", **EAGER) as used:
        entries = {
            "Never used": (fresh, tiny_ops),
            "After a profile": (used, after, "profile"),
            "In a profile": (used, inside, "profile"),
            "In anomaly mode": (used, inside, "anomaly"),
        }
        times, _ = race(entries)
    plain = times["Never used"]
    rows = [
        [name, f"{time / OPS * 1e6:.2f}", f"{time / plain:.2f}"] for name, time in times.items()
    ]
    print_table("The profiler", ["State", "µs an op", "Ratio"], rows)
