"""Holds the manual's links, paths, programs, Python and quoted messages to the tree."""

import ast
import re
from collections import Counter

from pages import ROOT, blocks, find, finish, is_program, pages, prose, read

CHECKED = {"cpp", "python", "toml", "sh", "console"}
ONLY_SHOWN = {"", "text", "json", "cmake"}
PRODUCT = ["base", "bench", "lib", "providers", "tools", "transport"]


def languages():
    for block in blocks():
        if block.language not in CHECKED | ONLY_SHOWN:
            yield f"{block.where}: no test reads {block.language}; use one of {sorted(CHECKED)}"


def anchors(page):
    """As GitHub makes them."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE):
        words = re.sub(r"\]\([^)]*\)", "", heading).lower()
        anchor = re.sub(r"[^\w\- ]", "", words).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def links():
    for page in pages():
        text = re.sub(r"`[^`\n]*`", "", prose(page))
        for where, match in find(r"(?:\]\(|^\[.*\]: +)(?!\w+:)([^)#\s]*)#?([^)\s]*)", page, text):
            target = page.parent / match[1] if match[1] else page
            if not target.exists():
                yield f"{where}: there is no {match[1]}"
            elif match[2] and target.suffix == ".md" and match[2] not in anchors(target):
                yield f"{where}: {target.name} has no heading #{match[2]}"


def paths():
    """A path of the source tree in a code span."""
    folders = "|".join([*PRODUCT, "cc", "cmake", "examples", "include", "tests"])
    installed = re.compile(r"lib/(lib|cmake/|pkgconfig/|metaroce/|python3/)|.*NAME")
    for page in pages():
        if page.name == "CHANGELOG.md":  # It may name what has gone.
            continue
        for where, match in find(rf"`((?:{folders})/[\w./-]*)`", page, prose(page)):
            if not installed.match(match[1]) and not (ROOT / match[1]).exists():
                yield f"{where}: there is no {match[1]}"


def listed_pages():
    """The README's table is how a reader finds a page."""
    readme = read(ROOT / "README.md")
    for page in ROOT.glob("docs/*.md"):
        if not re.search(rf"^\| \[.*\]\(docs/{page.name}\) \|", readme, re.MULTILINE):
            yield f"README.md: its table lacks docs/{page.name}"


def programs():
    examples = {read(path): path.stem for path in ROOT.glob("examples/*.cc")}
    for block in blocks("cpp"):
        if is_program(block) and block.text not in examples:
            yield f"{block.where}: this program equals no file in examples/"
    tests = "".join(map(read, ROOT.glob("tests/**/CMakeLists.txt")))
    for name in examples.values():
        if not re.search(rf"COMMAND example_{name}\b", tests):
            yield f"examples/{name}.cc: no test runs it"


def imports_and_calls(source):
    """With aliases spelt out, and without keyword arguments."""
    nodes = list(ast.walk(ast.parse(source)))
    imports = [name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    aliases = {name.asname: name.name for name in imports}
    found = {name.name for name in imports}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        first, dot, rest = ast.unparse(call.func).partition(".")
        found.add((aliases.get(first, first) + dot + rest, *map(ast.unparse, call.args)))
    return found


def python():
    tested = [imports_and_calls(read(path)) for path in ROOT.glob("tests/lib/**/*.py")]
    for block in blocks("python"):
        if block.page.name in ("README.md", "transfers.md"):  # The test Python.Manual runs these.
            continue
        if not any(imports_and_calls(block.text) <= each for each in tested):
            yield f"{block.where}: no program in tests/lib/ makes these imports and calls"


def messages():
    """In the first column of troubleshooting.md, “…” stands for what varies."""
    files = [path for name in PRODUCT for path in (ROOT / name).rglob("*.cc")]
    source = re.sub(r'"\s+"', "", "".join(map(read, files))).replace('\\"', '"')
    page = ROOT / "docs/troubleshooting.md"
    for where, match in find(r"^\| `(.*?)` \|", page, prose(page)):
        for part in re.split(r"…|`, `", match[1]):
            if part.strip() not in source:
                yield f"{where}: no message says {part.strip()!r}"


if __name__ == "__main__":
    checks = [languages, links, paths, listed_pages, programs, python, messages]
    finish([mistake for check in checks for mistake in check()])
