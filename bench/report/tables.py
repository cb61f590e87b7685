"""The Markdown for one part's result."""

import re
from collections.abc import Iterable, Sequence

from report.cases import Suite, name_of, suites_of
from report.results import Result, Row

PASSES = {"forward": "Forward", "data_gradient": "Data gradient", "weight_gradient": "Weight gradient"}


def escaped(text: str) -> str:
    """An underscore inside a word means nothing to Markdown."""
    return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def fenced(lines: Sequence[str], language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    return "\n".join([fence + language, *lines, fence])


def table(titles: Sequence[str], rows: Iterable[Sequence[str]], words: Sequence[int] = (0,)) -> str:
    """The columns in `words` are text, which is escaped here. The others are figures."""
    lines = [[escaped(title) for title in titles], ["---" if at in words else "--:" for at in range(len(titles))]]
    lines += [[escaped(cell) if at in words else cell for at, cell in enumerate(row)] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def speed_up(row: Row) -> str:
    """A loss is bold."""
    figure = row["speed_up"]
    if not figure:
        return "no peer"
    return f"**{figure}**" if float(figure) < 1 else figure


def summary_table(suites: Iterable[Suite]) -> str:
    def cells(suite: Suite) -> list[str]:
        losses = sum(figure < 1 for figure in suite.speed_ups)
        lowest = suite.lowest
        where = ", ".join(filter(None, [name_of(lowest), lowest.get("pass")]))
        return [suite.name, suite.peer, str(len(suite.rows)), str(losses), f"{suite.mean:.3f}", speed_up(lowest), where]

    titles = ["Suite", "Peer", "Cases", "Losses", "Geometric mean", "Lowest", "Lowest case"]
    return table(titles, map(cells, suites), words=(0, 1, 6))


def _case_table(result: Result) -> str:
    error = "residual" if result.part.form == "routine" else "error"
    errors = {"rms_error": f"kukri's {error}", "peer_rms_error": f"Peer's {error}"}
    if not any(row["rms_error"] for row in result.rows):
        errors = {}

    def cells(row: Row) -> list[str]:
        times = [row["kukri_us"], row["tflops"], row["peer_us"], speed_up(row)]
        return [name_of(row), *times, *(row[column] for column in errors)]

    titles = ["Case", "kukri, µs", "TFLOP/s", f"{result.part.peer}, µs", "Speed-up", *errors.values()]
    return table(titles, map(cells, result.rows))


def _conv_table(result: Result) -> str:
    layers: dict[str, dict[str, Row]] = {}
    for row in result.rows:
        layers.setdefault(name_of(row), {})[row["pass"]] = row

    def cells(row: Row | None) -> list[str]:
        return [row["kukri_us"], speed_up(row)] if row else ["", ""]

    titles = ["Case", *(title for name in PASSES.values() for title in (f"{name}, µs", "Speed-up"))]
    rows = ([name, *(cell for each in PASSES for cell in cells(found.get(each)))] for name, found in layers.items())
    return table(titles, rows)


def section(result: Result) -> str:
    """The commands, where they ran, and the figures."""
    form = result.part.form
    if form == "text":
        figures = fenced(result.lines, "text")
    elif form in ("drawn", "random", "tuned"):
        figures = summary_table(suites_of(result))
    else:
        figures = _conv_table(result) if form == "conv" else _case_table(result)
    return f"{fenced(result.commands, 'sh')}\n\nOn {escaped(result.origin)}:\n\n{figures}"
