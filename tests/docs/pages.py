"""Finds the pages of the manual, and splits each into prose and fenced blocks."""

import re
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCED = re.compile(r"^ *```(.*)\n((?s:.*?))^ *```$", re.MULTILINE)


@dataclass
class Block:
    page: Path
    line: int  # Of the first line within the fence.
    language: str
    text: str

    @property
    def where(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"


def read(path):
    return path.read_text(encoding="utf-8")


def pages():
    return sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def find(pattern, page, text):
    """Yields each match in the text of a page, with its file and line."""
    for match in re.finditer(pattern, text, re.MULTILINE):
        line = text.count("\n", 0, match.start()) + 1
        yield f"{page.relative_to(ROOT)}:{line}", match


def prose(page):
    """The page with empty lines in place of its blocks."""
    return FENCED.sub(lambda match: "\n" * match[0].count("\n"), read(page))


def blocks(*languages):
    for page in pages():
        text = read(page)
        for match in FENCED.finditer(text):
            if not languages or match[1] in languages:
                line = text.count("\n", 0, match.start()) + 2
                yield Block(page, line, match[1], textwrap.dedent(match[2]))


def code_lines(text):
    return {line.split("//")[0].strip() for line in text.splitlines()} - {""}


def is_program(block):
    return "int main(" in block.text


def is_excerpt(block):
    """Whether all the lines of a C++ block are in one program of examples/."""
    lines = code_lines(block.text)
    return any(lines <= code_lines(read(path)) for path in ROOT.glob("examples/*.cc"))


def finish(mistakes):
    sys.exit("\n".join(mistakes) or None)
