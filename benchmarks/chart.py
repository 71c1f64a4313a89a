"""Draw docs/images/steps.svg from the tables of docs/performance.md."""

from engines import PAGE, read_table

# Mid tones, which read on a light page and on a dark one.
INK, BAR, DOT = "#808890", "#3584e4", "#e66100"


def draw():
    import matplotlib
    from matplotlib.figure import Figure

    rows = [row for x in ("Training steps", "More training steps") for row in read_table(x)[:-1]]
    places = range(len(rows))

    def speeds(column):
        return [float(row["PyTorch ms"]) / float(row.get(column, "nan")) for row in rows]

    colors = ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"]
    with matplotlib.rc_context({**dict.fromkeys(colors, INK), "svg.hashsalt": "", "font.size": 11}):
        figure = Figure((7, 1.3 + 0.3 * len(rows)), layout="constrained")
        axes, ours = figure.subplots(), speeds("Compiled ms")
        bars = axes.barh(places, [x - 1 for x in ours], 0.6, 1, color=BAR, label="autobit.compile")
        axes.plot(speeds("Eager ms"), places, "o", color=DOT, label="autobit, eager")
        axes.plot(
            speeds("`jax.jit` ms"), places, "D", color=INK, markeredgecolor="white", label="jax.jit"
        )
        axes.bar_label(bars, [f"{x:.1f}x" for x in ours], padding=6)
        axes.axvline(1, color=INK, linewidth=1)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_xlabel("Training steps a second, against PyTorch eager")
        axes.set_yticks(places, [row["Job"] for row in rows])
        axes.use_sticky_edges = False
        axes.margins(0.12, 0.03)
        axes.invert_yaxis()
        axes.spines[["top", "right", "left"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        path = PAGE.parent / "images" / "steps.svg"
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, transparent=True, metadata={"Date": None})
