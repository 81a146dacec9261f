"""Rewrites the generated parts of the manual. Run it after scripts/build; a test says when to.

The dialect's reference comes from TableGen. A picture comes from the command in its title:

    ![What it shows](pictures/name.svg "raddle layout 'Sw<3,4,3>'")
"""

import json
import re
import shlex
import subprocess
import textwrap
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
DOCS = ROOT / "docs"

PREFACE = """\
<!-- scripts/generate_docs.py writes this page from dialects/tile/*.td. Edit those. -->
# The tile dialect

`raddle compile FILE --emit tile` prints a kernel in this MLIR dialect, and every command takes that
text in place of source. [The language](language.md#the-tile-dialect) lists the ops of `arith`,
`math` and `scf` that a kernel may use with it."""


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, encoding="utf-8")


def tablegen_records(source: Path) -> dict[str, Any]:
    cache = (BUILD / "CMakeCache.txt").read_text(encoding="utf-8")
    tools = Path(re.findall(r"^RADDLE_MLIR_TBLGEN:FILEPATH=(.*)$", cache, re.MULTILINE)[0]).parent
    includes = [f"-I{tools.parent / 'include'}", f"-I{ROOT}"]
    return dict(json.loads(output_of(tools / "llvm-tblgen", "--dump-json", *includes, source)))


def entry(name: str, record: dict[str, Any]) -> str:
    summary = record["summary"][0].upper() + record["summary"][1:]
    return f"### `{name}`\n\n{summary}. {textwrap.dedent(record['description']).strip()}"


def dialect_reference() -> str:
    """A section for each file that ops.td includes, headed by that file's first line."""
    source = ROOT / "dialects/tile/ops.td"
    records = tablegen_records(source)

    def definitions(kind: str, file: str) -> list[dict[str, Any]]:
        places = {
            name: records[name]["!locs"][0].split(":") for name in records["!instanceof"][kind]
        }
        lines = {int(line): name for name, (where, line) in places.items() if where == file}
        return [records[lines[line]] for line in sorted(lines)]

    parts = [PREFACE, textwrap.dedent(records["Tile_Dialect"]["description"]).strip(), "## Types"]
    parts += [entry(f"!tile.{t['mnemonic']}", t) for t in definitions("TypeDef", "dialect.td")]
    for path in re.findall(r'^include "(.*)"', source.read_text(encoding="utf-8"), re.MULTILINE):
        topic = (ROOT / path).read_text(encoding="utf-8").splitlines()[0]
        parts.append("## " + topic.removeprefix("// ").removesuffix("."))
        parts += [entry(f"tile.{o['opName']}", o) for o in definitions("Tile_Op", Path(path).name)]
    return "\n\n".join(parts) + "\n"


def timeline_of(page: str) -> str:
    """The first timeline on a page of `raddle explain`, as a file of its own, without tooltips."""
    style = re.findall(r"<style>(.*?)</style>", page, re.DOTALL)[0]
    timelines = re.findall(r'<svg (viewBox="[^"]*")[^>]*"timeline">(.*?)</svg>', page, re.DOTALL)
    size, body = timelines[0]
    body = re.sub(r"<title>.*?</title>", "", body).replace("<rect", "\n<rect")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" '
        f'style="background: var(--page)">\n<style>{style}</style>{body}\n</svg>\n'
    )


def picture(arguments: list[str]) -> str:
    command = [str(BUILD / "bin/raddle"), *arguments]
    if arguments[0] == "layout":
        return output_of(*command, "--svg", "-")
    # With no GPU in sight, the picture is of the same typical card on every machine.
    return timeline_of(output_of("env", "CUDA_VISIBLE_DEVICES=", *command, "--html", "-"))


def generated_files() -> dict[Path, str]:
    files = {DOCS / "dialect.md": dialect_reference()}
    for page in sorted(DOCS.rglob("*.md")):
        text = page.read_text(encoding="utf-8")
        for path, arguments in re.findall(r'!\[[^]]*\]\((\S+) "raddle (.*)"\)', text):
            files[(page.parent / path).resolve()] = picture(shlex.split(arguments))
    return files


if __name__ == "__main__":
    for file, contents in generated_files().items():
        file.write_text(contents, encoding="utf-8")
