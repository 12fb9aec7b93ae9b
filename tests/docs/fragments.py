"""Writes the manual's C++ fragments and TOML files into one program, on top of stage.h."""

import re
import sys
from pathlib import Path

from pages import blocks, is_excerpt, is_program, read

INCLUDE = re.compile(r"^#include .*", re.MULTILINE)


def fragment(name, block):
    # The manual's peer is another host. The test's is a thread.
    body = re.sub(
        r'Channel::Connect\("[^"]*", \w+', 'Channel::Connect("127.0.0.1", StartPeer()', block.text
    )
    has_status = re.search(r"^absl::Status status\b", body, re.MULTILINE)
    check = "metaroce::docs::Check(status);" if has_status else ""
    return "\n".join(
        [
            *INCLUDE.findall(body),
            f"struct {name} : metaroce::docs::Stage {{ void Run() {{",
            f'#line {block.line} "{block.page}"',
            f"{INCLUDE.sub('', body)}{check} }} }};\n",
        ]
    )


def program():
    definitions, calls = [], []
    for number, block in enumerate(blocks("cpp", "toml")):
        if block.language == "toml":
            call = f'metaroce::docs::LoadToml(R"toml({block.text})toml");'
        elif is_program(block) or is_excerpt(block):
            continue
        else:
            definitions.append(fragment(f"Fragment{number}", block))
            call = f"Fragment{number}().Run();"
        calls.append(f'std::cerr << "{block.where}\\n"; {call}')
    assert definitions, "the manual's fragments were not found"
    return "\n".join(['#include "stage.h"', *definitions, "int main() {", *calls, "}\n"])


if __name__ == "__main__":
    output, text = Path(sys.argv[1]), program()
    if not output.exists() or read(output) != text:
        output.write_text(text, encoding="utf-8")
