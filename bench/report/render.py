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
HEADLINE = {"large": "Large", "medium": "Medium", "decode": "Decode (M ≤ 64)", "awkward": "Unaligned, deep or batched"}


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
    main = [suite for suite in suites if suite.name in HEADLINE]
    if not main:
        return "The main suites were not measured."
    rows = [
        ["Geometric mean", *(f"{suite.mean:.3f}{TIMES}" for suite in main)],
        ["Lowest", *(f"{min(suite.speed_ups):.3f}{TIMES}" for suite in main)],
    ]
    figures = table(["Speed-up", *(HEADLINE[suite.name] for suite in main)], rows)
    return f"On {escaped(cards_of(main))}, untuned, against cuBLASLt's first choice:\n\n{figures}"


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
