"""Holds each `metaroce` command line of the manual to the command's help, and runs the local ones.

Usage: check_commands.py METAROCE [--drop-ins]
"""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pages import ROOT, blocks, find, finish, pages, prose, read

METAROCE = Path(sys.argv[1]).resolve()
SCENARIOS = ROOT / "bench/sim/scenarios"
ENVIRONMENT = {name: value for name, value in os.environ.items() if "METAROCE" not in name}
SETTINGS = set(re.findall(r"^\| `(\w+)` \| `", read(ROOT / "docs/reference.md"), re.MULTILINE))
COMMAND = re.compile(r"""(?:^|[\s"'(])(?:\S*bin/)?metaroce +([a-z-][^|&;<>"')]*)""")
# With only these, a command stays on loopback and writes only where it is run.
LOCAL_FLAGS = re.compile(
    r"--(local|json|table|verify|controller|seeds?|faults)|-[sqtbm]|--planes \d+|-[nD] [\d.]+"
)


def run(words, variables=()):
    return subprocess.run(
        [METAROCE, *words],
        env=ENVIRONMENT | dict(variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )


@functools.cache
def help_of(*command):
    return run([*command, "--help"]).stdout


@functools.cache
def flags_of(*command):
    names = re.findall(r"^ +(-[\w-]+(?:, *-[\w-]+)*)", help_of(*command), re.MULTILINE)
    return set(re.findall(r"-[\w-]+", " ".join(names)))


def is_flag(word):
    return re.match(r"--?[A-Za-z]", word)


def script_lines():
    for block in blocks("sh", "console", "", "text"):
        for line in block.text.replace("\\\n", " ").splitlines():
            if block.language == "sh" or line.startswith("$ "):
                yield block.where, re.sub(r"(^| )#.*", "", line.removeprefix("$ ")).strip()


def code_spans():
    for page in pages():
        for where, match in find(r"`(metaroce [^`\n]*)`", page, prose(page)):
            yield where, match[1]


def check(words):
    if is_flag(words[0]):
        command = []
    elif re.search(rf"^ +{re.escape(words[0])} ", help_of(), re.MULTILINE):
        command = words[:1]
    else:
        yield f"there is no command {words[0]}"
        return
    ours = words[: words.index("--")] if "--" in words else words
    for word, following in zip(ours, [*ours[1:], ""]):
        if is_flag(word) and word.split("=")[0] not in flags_of(*command):
            yield f"{words[0]} has no flag {word}"
        if word == "--set" and command != ["sim"]:
            name = following.split("=")[0].split(".")[-1]
            if name.islower() and name not in SETTINGS | {"prefixes"}:
                yield f"there is no setting {name}"


def local_form(words):
    """The command cut short, if it needs only this host, and else None."""
    if words[:3] == ["run", "--", "ibv_devinfo"]:
        return words if "--drop-ins" in sys.argv and shutil.which(words[2]) else None
    for word, following in zip(words, [*words[1:], ""]):
        if is_flag(word) and not any(map(LOCAL_FLAGS.fullmatch, [word, f"{word} {following}"])):
            return None
    if words[0] == "perf" and "--local" in words:
        return [*words, *(["-n", "20"] if "-n" in words else ["-D", "20ms"])]
    if words[0] == "ping" and "--local" in words:
        return [*words, "-c", "20", "-W", "20", "--min-share", "0"]  # A busy host is no fault.
    if words[0] == "check" and Path(words[-1]).is_file():  # An earlier line has made it.
        return words
    if words[0] == "sim" and not any("*" in word for word in words):
        paths = [str(SCENARIOS / Path(w).name) if w.endswith(".toml") else w for w in words]
        return [*paths, "--seeds", "1", "--set", "traffic.size=64K"]
    return words if words[0] == "devices" else None


def mistakes():
    lines = list(script_lines())
    done = set()
    for where, line in [*lines, *code_spans()]:
        for match in COMMAND.finditer(line):
            words = shlex.split(match[1])
            yield from (f"{where}: {mistake}" for mistake in check(words))
            short = local_form(words) if (where, line) in lines else None
            if short and tuple(short) not in done:
                done.add(tuple(short))
                print(f"{where}: metaroce {shlex.join(short)}")
                result = run(short, re.findall(r"^(METAROCE_CAPTURE)=([\w.%]+) ", line))
                if result.returncode != 0:
                    yield f"{where}: exit status {result.returncode}: {result.stderr}"
    assert done, "the manual's commands were not found"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        finish(list(mistakes()))
