"""The plot of each case's speed-up. Its background is clear, and its colours suit both a light and a dark page."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from report.cases import TIMES, Suite

INK, GAIN, LOSS = "#747e8a", "#2f8be0", "#e8622c"
TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10, 20, 50, 100)
STYLE: Any = {
    "font.size": 10,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "kukri",  # The same figures give the same file.
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


def _draw_suite(axes: Any, line: int, suite: Suite) -> None:
    # Steps of the golden ratio spread the marks evenly over the line's height.
    marks = [(x, line + 0.6 * ((0.5 + index * 0.618) % 1 - 0.5)) for index, x in enumerate(suite.speed_ups)]
    size = 4.5 if len(marks) < 50 else 3
    for loses, kind, colour, marker in ((False, "gains", GAIN, "o"), (True, "losses", LOSS, "v")):
        if chosen := [mark for mark in marks if (mark[0] < 1) == loses]:
            xs, ys = zip(*chosen, strict=True)
            axes.plot(xs, ys, marker, color=colour, markersize=size + loses, mew=0, alpha=0.85, gid=f"{kind}-{line}")
    axes.plot([suite.mean] * 2, [line - 0.4, line + 0.4], color=INK, linewidth=1.8, zorder=1.9)
    axes.text(1.01, line, f"{suite.mean:.2f}{TIMES}", transform=axes.get_yaxis_transform(), va="center", weight="bold")


def draw(suites: Sequence[Suite], title: str, file_format: str = "svg") -> bytes:
    """A line for each suite, with a mark for each case and a bar at the geometric mean."""
    figures = [figure for suite in suites for figure in suite.speed_ups]
    low, high = min(*figures, 0.8) / 1.1, max(*figures, 1.25) * 1.1
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(10, 1.1 + 0.29 * len(suites)), layout="constrained")
        axes = figure.subplots()
        axes.set(xscale="log", xlim=(low, high), ylim=(len(suites) - 0.5, -0.5))
        axes.axvspan(low, 1, color=LOSS, alpha=0.08, linewidth=0)
        axes.axvline(1, color=INK, linewidth=0.8, zorder=1)
        for line, suite in enumerate(suites):
            _draw_suite(axes, line, suite)
            axes.axhline(line + 0.5, color=INK, alpha=0.25, linewidth=0.5)

        ticks = [tick for tick in TICKS if low <= tick <= high]
        axes.set_xticks(ticks, [f"{tick:g}{TIMES}" for tick in ticks])
        axes.set_yticks(range(len(suites)), [f"{suite.name} vs {suite.peer}" for suite in suites])
        axes.minorticks_off()
        axes.tick_params(length=0)
        axes.grid(axis="x", color=INK, alpha=0.25, linewidth=0.5)
        axes.spines[:].set_visible(False)
        axes.set_title(title, loc="left", fontsize=11, weight="bold")
        axes.set_xlabel("The peer's time over kukri's. Triangles are losses, and bars are geometric means.")
        image = BytesIO()
        figure.savefig(image, format=file_format, transparent=True, metadata={"Date": None})
    return image.getvalue()
