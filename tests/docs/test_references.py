"""What the manual names exists, and what the product offers is in the manual."""

import dataclasses
import inspect
import re
import subprocess

import manual
import pytest
from manual import BUILD, PAGES, ROOT, read

import raddle
from scripts import generate_docs

each_page = pytest.mark.parametrize("page", PAGES, ids=manual.name_of)


def code_spans(*pages):
    return [span for page in pages for span in re.findall(r"`([^`]+)`", manual.prose_of(page))]


def words_in(*pages):
    return {word for span in code_spans(*pages) for word in re.findall(r"\w[\w-]*", span)}


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)$", manual.prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    links = re.findall(r"\]\(([^) ]+)", manual.prose_of(page))
    for path, _, anchor in (link.partition("#") for link in links if "://" not in link):
        yield (page.parent / path).resolve() if path else page, anchor


def help_of(*command):
    return subprocess.check_output([BUILD / "bin/raddle", *command, "--help"], encoding="utf-8")


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in links_of(page):
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), f"{target.name} has no #{anchor}"


def test_the_readme_links_to_every_page():
    assert set(ROOT.glob("docs/**/*.md")) <= {target for target, _ in links_of(ROOT / "README.md")}


@each_page
def test_paths_in_the_tree_exist(page):
    folders = "|".join(
        each.name for each in ROOT.glob("[a-z]*/") if each.is_dir() and each != BUILD
    )
    paths = [span for span in code_spans(page) if re.fullmatch(rf"({folders})/[a-z0-9_./]*", span)]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_generated_files_are_current():
    files = generate_docs.generated_files()
    stale = [path.name for path, text in files.items() if not path.exists() or read(path) != text]
    assert stale == [], "run python3 scripts/generate_docs.py"
    assert set(ROOT.glob("docs/pictures/*")) <= set(files), "no page shows this picture"


def test_the_language_page_has_every_word():
    words = manual.keywords() | manual.types() | manual.builtins()
    examples = " ".join(block.text for block in manual.blocks_of(ROOT / "docs/language.md"))
    assert words - words_in(ROOT / "docs/language.md") - set(re.findall(r"\w+", examples)) == set()


def test_the_command_line_page_has_every_command_and_flag_and_no_other():
    commands = re.findall(r"^  (\w+) +- ", help_of(), re.MULTILINE)
    page = read("docs/cli.md")
    assert set(re.findall(r"^\| `raddle (\w+)", page, re.MULTILINE)) == set(commands)
    offered = re.findall(r"^  (--?\w[\w-]*)", "".join(map(help_of, commands)), re.MULTILINE)
    described = re.findall(
        r"(?<![\w-])--?[A-Za-z][\w-]*", " ".join(code_spans(ROOT / "docs/cli.md"))
    )
    general = {"--help", "--help-list", "--version"}
    assert set(described) - general == set(offered) - general


def test_every_pass_knob_and_remark_is_listed():
    passes = re.findall(r'^ +\{"([\w-]+)",', read("compiler/passes/pipeline.cpp"), re.MULTILINE)
    knobs = re.findall(r'Knob \w+\{"(\w+)"', read("compiler/passes/knobs.h"))
    sources = "".join(map(read, ROOT.glob("compiler/**/*.cpp")))
    ids = set(
        re.findall(r'\b(?:remark|reportSlowPath|reportNotAhead)\([^";]*"(\w+\.\w+)"', sources)
    )
    assert passes and knobs and ids
    assert {*passes, *knobs} - words_in(ROOT / "docs/compiler/architecture.md") == set()
    page = ROOT / "docs/schedules.md"
    assert {*knobs, *(each.split(".")[0] for each in ids)} - words_in(page) == set()
    shown = {span for span in code_spans(page) if re.fullmatch(r"[a-z_]+\.\w+", span)}
    assert shown - ids - {f"{knob}.off" for knob in knobs} == set()


def test_the_python_page_has_every_public_name():
    names = {*raddle.__all__, *raddle.ops.__all__}
    names |= {name for name in dir(raddle.Kernel) if not name.startswith("_")}
    names |= {field.name for field in dataclasses.fields(raddle.Report)}
    for function in raddle.compile, raddle.Kernel.__call__:
        parameters = inspect.signature(function).parameters.values()
        names |= {each.name for each in parameters if each.kind == each.KEYWORD_ONLY}
    only_for_annotations = {"Argument", "Report", "Setting"}
    spans = code_spans(ROOT / "docs/python.md", ROOT / "docs/operators.md")
    described = set(re.findall(r"\w+", " ".join(spans)))
    assert names - described - only_for_annotations == set()


def test_operators_take_the_arguments_that_the_python_page_lists():
    calls = re.findall(r"^\| `(\w+)\(([^`]*)\)`", read("docs/operators.md"), re.MULTILINE)
    calls = [(name, listed) for name, listed in calls if hasattr(raddle.ops, name)]
    assert calls
    for name, listed in calls:
        keywords = dict.fromkeys(re.findall(r"(\w+)=", listed))
        positional = [each for each in listed.split(",") if "=" not in each]
        inspect.signature(getattr(raddle.ops, name)).bind(*positional, **keywords)


def test_names_of_the_c_api_are_declared():
    sources = [*ROOT.glob("include/raddle/*"), *ROOT.glob("cmake/*")]
    declared = set(re.findall(r"raddle_\w+", "".join(map(read, sources))))
    pages = [ROOT / "docs" / name for name in ("api.md", "aot.md", "installing.md")]
    assert {word for word in words_in(*pages) if word.startswith("raddle_")} - declared == set()
