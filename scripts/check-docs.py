#!/usr/bin/env python3
"""Checks the code and the links of Markdown files: those given, or else README.md and docs/.

The line before a block of C, C++ or Python names its source, as in `<!-- examples/solve.cpp -->`. Each paragraph of
the block must then be whole lines of that file, in order, at any indentation. A block that only declares something
has `<!-- signature -->` instead. A relative link must lead to a file, and to a heading there if it names one.
"""

import argparse
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CUT_LANGUAGES = {"c", "cpp", "c++", "cuda", "python", "py"}
BLOCK = re.compile(
    r"^(?:<!-- (?P<source>\S+) -->\n)? *```(?P<language>\S*)\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL
)
LINK = re.compile(r"\]\((?![a-z]+:)(?P<file>[^)#\s]*)(?:#(?P<anchor>[^)\s]*))?\)")

Problem = tuple[int, str]  # An offset in the page, and what is wrong there.


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def blanked(pattern: re.Pattern[str], text: str) -> str:
    """Keeps the offsets of the rest."""
    return pattern.sub(lambda match: " " * len(match[0]), text)


def missing_paragraph(code: str, source: str) -> str | None:
    lines = source.splitlines()
    start = 0
    for paragraph in code.strip("\n").split("\n\n"):
        wanted, count = textwrap.dedent(paragraph), paragraph.count("\n") + 1
        ends = range(start + count, len(lines) + 1)
        found = next((end for end in ends if textwrap.dedent("\n".join(lines[end - count : end])) == wanted), None)
        if found is None:
            return paragraph
        start = found
    return None


def check_blocks(text: str) -> Iterator[Problem]:
    for block in BLOCK.finditer(text):
        source = block["source"]
        if source is None and block["language"] in CUT_LANGUAGES:
            yield block.start(), "put <!-- examples/FILE --> or <!-- signature --> on the line before this block"
        if source in (None, "signature"):
            continue
        if not (ROOT / source).is_file():
            yield block.start(), f"there is no file {source}"
        elif (paragraph := missing_paragraph(block["code"], read(ROOT / source))) is not None:
            yield block.start(), f"{source} does not have these lines, or not in this order:\n{paragraph}"


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)$", blanked(BLOCK, read(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_links(page: Path, text: str) -> Iterator[Problem]:
    for link in LINK.finditer(blanked(re.compile(r"`[^`\n]*`"), blanked(BLOCK, text))):
        target = page.parent / link["file"] if link["file"] else page
        if not target.exists():
            yield link.start(), f"there is no file {link['file']}"
        elif link["anchor"] and target.suffix == ".md" and link["anchor"] not in anchors(target):
            yield link.start(), f"{target.name} has no heading for #{link['anchor']}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pages", nargs="*", type=Path, metavar="FILE.md")
    failed = False
    for page in parser.parse_args().pages or [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        if not page.is_file():
            parser.error(f"there is no file {page}")
        text = read(page)
        for offset, message in sorted([*check_blocks(text), *check_links(page, text)]):
            line = text.count("\n", 0, offset) + 1
            print(f"{page}:{line}: error: {message}", file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
