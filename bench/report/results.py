"""The folder of raw outputs. Each part has a folder in it, with its record, stdout.txt, stderr.txt and its files."""

import csv
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from report.parts import CASES_FILE, Part

RECORD_FILE = "record.json"
Row = dict[str, str]


class ReportError(Exception):
    """Its message is for the user."""


@dataclass
class Record:
    commands: list[str]
    machine: dict[str, str]
    failure: str  # Empty if the commands succeeded.

    def save(self, folder: Path) -> None:
        (folder / RECORD_FILE).write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")


@dataclass(frozen=True)
class Result:
    """Of a part that ran to its end, and was right."""

    part: Part
    commands: list[str]
    origin: str  # The hardware and the libraries.
    lines: list[str]
    rows: list[Row]


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, restval=""))


def load(part: Part, folder: Path) -> Result | str:
    """From the part's own folder. Gives what went wrong in place of a result that must not be shown."""
    try:
        record = Record(**json.loads((folder / RECORD_FILE).read_text(encoding="utf-8")))
        lines = (folder / "stdout.txt").read_text(encoding="utf-8", errors="replace").splitlines()
        if any("WRONG" in line for line in lines):
            return "gave a WRONG result"
        if record.failure:
            return record.failure
        rows = [] if part.form == "text" else read_rows(folder / CASES_FILE)
        if any(row["check"] != "ok" or not row["kukri_us"] for row in rows):
            return "has a case that was not both right and timed"
    except (OSError, ValueError, TypeError, KeyError) as error:
        return f"left an output that cannot be read ({type(error).__name__})"

    if part.facts:
        known = [fact for fact in part.facts if fact in record.machine]
        origin = ", ".join(("" if fact in ("GPU", "CPU") else f"{fact} ") + record.machine[fact] for fact in known)
    else:
        origin = lines.pop(0) if lines else ""
    if not (lines if part.form == "text" else rows):
        return "gave no figures"
    return Result(part, record.commands, origin, lines[-part.last_lines :], rows)
