"""The editors' grammar knows the front end's words, and no others."""

import json
import re

import manual
import pytest

PATTERNS = json.loads(manual.read("editors/tile.tmLanguage.json"))["patterns"]


def words_of(*scopes):
    patterns = [each["match"] for each in PATTERNS if each["name"].startswith(scopes)]
    return {word for each in patterns for word in re.search(r"\(\?:([\w|]+)\)", each)[1].split("|")}


def scopes_in(line):
    """As TextMate does, takes the match that starts first, and of several the first pattern's."""
    either = "|".join(f"({each['match']})" for each in PATTERNS)
    return [(m[0], PATTERNS[m.lastindex - 1]["name"]) for m in re.finditer(either, line)]


def test_keywords():
    assert words_of("keyword.control", "keyword.other", "storage", "constant.language") == {
        *manual.keywords(),
        "inf",
        "auto",
    }


def test_types():
    assert words_of("support.type") == manual.types()


def test_builtins():
    assert words_of("support.function") == manual.builtins()


def test_members():
    function = manual.read("compiler/frontend/irgen/expressions.cpp").split(
        "Generator::evaluateMember"
    )[1]
    members = re.findall(r'token [!=]= "(\w+)"', function.split("\n}\n")[0])
    assert words_of("variable.other.member") == set(members)


@pytest.mark.parametrize(
    ("line", "text", "scope"),
    [
        ("kernel gemm<T = bf16>(", "gemm", "entity.name.function"),
        ("(a: T[M], out c: T[M])", "out", "storage.modifier"),
        ("for i in static 4 {", "static", "keyword.other"),
        ("x = 1.5e-3 * y", "1.5e-3", "constant.numeric"),
        ('print("# if", x)  # "then"', '"# if"', "string"),
        ('print("# if", x)  # "then"', '# "then"', "comment"),
        ("zeros<f32>(4)", "zeros", "support.function"),
        ("bitcast<u4>(words)", "bitcast", "support.function"),
        ("x = 0x1e-3", "0x1e", "constant.numeric"),
        ("h <<= ~n", "<<=", "keyword.operator"),
        ("while !done {", "while", "keyword.control"),
        ("if done { break }", "break", "keyword.control"),
        ("} gradient(dy, dz) {", "gradient", "keyword.other"),
        ("y = gradient(x)", "gradient", "entity.name.function"),
        ("b[n, k].T", "T", "variable.other.member"),
    ],
)
def test_a_construct_gets_its_scope(line, text, scope):
    assert dict(scopes_in(line))[text].startswith(scope)


def test_words_that_are_special_only_in_their_place_are_otherwise_names():
    line = "out = max + static * x2 - rows[schedule] + while * round[break]"
    assert {scope for _, scope in scopes_in(line)} == {"keyword.operator.tile"}


def test_the_extension_names_its_files():
    contributions = json.loads(manual.read("editors/package.json"))["contributes"]
    for file in (
        contributions["languages"][0]["configuration"],
        contributions["grammars"][0]["path"],
    ):
        assert json.loads(manual.read(f"editors/{file}"))
