"""Draw docs/images/steps.svg from the tables of docs/performance.md."""

from engines import PAGE, read_table

# Mid tones, which read on a light page and on a dark one.
INK, BAR, DOT = "#808890", "#3584e4", "#e66100"


def _loops(measure):
    """The rows of both tables, without their means."""
    return [row for x in ("Loops", "More loops") for row in read_table(f"{x}, {measure}")[:-1]]


def draw():
    import matplotlib
    from matplotlib.figure import Figure

    warm, whole = _loops("a warm step"), _loops("a whole run")
    places = range(len(warm))

    def speeds(rows, column="Speed-up"):
        return [float(row[column]) for row in rows]

    colors = ["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"]
    with matplotlib.rc_context({**dict.fromkeys(colors, INK), "svg.hashsalt": "", "font.size": 11}):
        figure = Figure((7, 1.3 + 0.25 * len(warm)), layout="constrained")
        axes, ours = figure.subplots(), speeds(warm)
        bars = axes.barh(places, [x - 1 for x in ours], 0.6, 1, color=BAR, label="a warm step")
        axes.plot(
            speeds(whole), places, "D", color=DOT, mec="white", label="a whole run, with compiling"
        )
        axes.plot(
            speeds(warm, "Speed-up, eager"),
            places,
            "o",
            color=INK,
            mec="white",
            label="AUTOBIT_DEFER=never",
        )
        axes.bar_label(bars, [f"{x:.1f}x" for x in ours], padding=6)
        axes.axvline(1, color=INK, linewidth=1)
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.set_xlabel("Speed of an unmodified training loop, against PyTorch eager")
        axes.set_yticks(places, [row["Loop"] for row in warm])
        axes.use_sticky_edges = False
        axes.margins(0.12, 0.03)
        axes.invert_yaxis()
        axes.spines[["top", "right", "left"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=3, frameon=False)
        path = PAGE.parent / "images" / "steps.svg"
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, transparent=True, metadata={"Date": None})
