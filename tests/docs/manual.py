"""Reads the manual's pages, and the words that the front end knows."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("*/README.md")])

CODE = re.compile(
    r"^```(?P<language>\w*)\n(?P<fenced>(?s:.*?))^```$|(?<=\n\n)(?P<indented>(?:^    .*\n)+)",
    re.MULTILINE,
)


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def name_of(page):
    return str(page.relative_to(ROOT))


@dataclass(frozen=True)
class Block:
    """Fenced or indented code."""

    page: Path
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"

    @property
    def file(self):
        """The file that a comment on the first line names, or None."""
        named = re.match(r"(?:#|//) ([\w/]+\.\w+)\n", self.text)
        return named and named[1]


def blocks_of(page):
    text = read(page)
    for found in CODE.finditer(text):
        code = textwrap.dedent(found["indented"] or found["fenced"])
        language = found["language"] or ""
        if not language and re.search(r"^(invariant )?kernel \w+[<(].*:", code, re.MULTILINE):
            language = "tile"
        yield Block(page, text.count("\n", 0, found.start()) + 1, language, code)


def blocks_in(*languages):
    return [block for page in PAGES for block in blocks_of(page) if block.language in languages]


def prose_of(page):
    return CODE.sub("", read(page))


def builtins():
    """The names in the table of builtins.cpp, and in those of the topics that it adds."""
    sources = "".join(map(read, ROOT.glob("compiler/frontend/irgen/*.cpp")))
    tables = "".join(re.findall(r"^\S+ \w*[bB]uiltins\(\) \{$(?s:.*?)^\}", sources, re.MULTILINE))
    entry = r'^ +(?:return \{)?[\w:<>]*[{(]"(\w+)"'
    return {*re.findall(entry, tables, re.MULTILINE), "tiles"}


def types():
    return set(re.findall(r'\{"(\w+)", builder\.get', read("compiler/frontend/irgen/item.cpp")))


def keywords():
    """Every word that the parser looks for."""
    words = set(re.findall(r'"([A-Za-z]+)"', read("compiler/frontend/syntax/parser.cpp")))
    enum = read("dialects/tile/enums.td").split("def Tile_Access")[1].split("]>")[0]
    accesses = re.findall(r'Case<"\w+", \d+, "(\w+)"', enum)
    return (words | set(accesses)) - builtins()
