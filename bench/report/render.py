"""Writes docs/performance.md, its plot and the README's headline from a folder of raw outputs."""

import re
from pathlib import Path

from report.cases import TIMES, Suite, suites_of
from report.parts import PARTS
from report.plot import draw
from report.results import ReportError, Result, load
from report.tables import escaped, section, summary_table, table

TEMPLATE = Path(__file__).with_name("performance.md.in")
SLOT = re.compile(r"^\{\{(\w+)\}\}\n*", re.MULTILINE)
BEGIN, END = "<!-- scripts/report writes from here -->", "<!-- to here -->"
# The README's columns, and the drawn suites that each gathers.
HEADLINE = {
    "bf16": ("layers_decode", "layers_medium", "layers_train"),
    "FP8": ("any_e4m3",),
    "int8": ("any_s8",),
    **{name: (f"any_{name}",) for name in ("tf32", "f32", "f64", "c64", "c128")},
    "Small batches": ("batches",),
}


def cards_of(suites: list[Suite]) -> str:
    return " and ".join(sorted({row["gpu"] for suite in suites for row in suite.rows}))


def omissions(missing: list[str], failures: dict[str, str]) -> str:
    lines = [f"- `{name}` is left out: it {escaped(failure)}." for name, failure in failures.items()]
    if missing:
        lines.append(f"- Not measured, and so left out: {', '.join(f'`{name}`' for name in missing)}.")
    return "\n".join(lines)


def page(slots: dict[str, str]) -> str:
    """The template, without the sections whose slots are all empty."""
    text = ""
    for block in re.split(r"^(?=## )", TEMPLATE.read_text(encoding="utf-8"), flags=re.MULTILINE):
        names = SLOT.findall(block)
        if not names or any(map(slots.get, names)):
            text += SLOT.sub(lambda slot: f"{slots[slot[1]]}\n\n" if slots.get(slot[1]) else "", block)
    return text.rstrip() + "\n"


def headline(suites: list[Suite]) -> str:
    columns = [
        Suite(title, "", rows)
        for title, names in HEADLINE.items()
        if (rows := [row for suite in suites if suite.name in names for row in suite.rows])
    ]
    if not columns:
        return "The drawn suites were not measured."
    figures = table(
        ["Speed-up", *(column.name for column in columns)],
        [
            ["Geometric mean", *(f"{column.mean:.2f}{TIMES}" for column in columns)],
            ["Lowest", *(f"{min(column.speed_ups):.2f}{TIMES}" for column in columns)],
        ],
    )
    where = escaped(cards_of(columns))
    return f"On {where}, untuned, against cuBLASLt's first choice, on random shapes that no fit has seen:\n\n{figures}"


def render(folder: Path, root: Path) -> bool:
    """Writes under `root`, and only once all is ready. Says whether every part in the folder gave figures."""
    loaded = {part.name: load(part, folder / part.name) for part in PARTS if (folder / part.name).exists()}
    results = {name: each for name, each in loaded.items() if isinstance(each, Result)}
    failures = {name: each for name, each in loaded.items() if isinstance(each, str)}
    missing = [part.name for part in PARTS if part.name not in loaded]
    left_out = omissions(missing, failures)
    suites = [suite for result in results.values() for suite in suites_of(result)]
    if not suites:
        raise ReportError(f"{folder} holds no measured suite, so nothing is written\n{left_out}")

    readme = root / "README.md"
    before, _, rest = readme.read_text(encoding="utf-8").partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise ReportError(f"{readme} needs the lines {BEGIN} and {END} around its table of speeds")

    slots = {name: section(result) for name, result in results.items()}
    files = {
        root / "docs/performance.md": page(slots | {"summary": summary_table(suites), "omissions": left_out}).encode(),
        root / "docs/speed-up.svg": draw(suites, f"kukri's speed-up in each case, on {cards_of(suites)}"),
        readme: f"{before}{BEGIN}\n\n{headline(suites)}\n\n{END}{after}".encode(),
    }
    for path, content in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        print(f"Wrote {path}")
    if left_out:
        print(left_out)
    return not failures
