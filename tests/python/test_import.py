"""What importing the package does, and how its modules depend on each other."""

import ast
import graphlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import raddle
from raddle import _native

SOURCES = Path(__file__).parents[2] / "python"


def test_the_interpreters_own_libraries_stay_in_the_search_path():
    entries = subprocess.check_output(["readelf", "--dynamic", _native.__file__], text=True)
    assert "(RPATH)" in entries and "(RUNPATH)" not in entries


def test_it_imports_no_array_library():
    program = "import sys, raddle; assert not {'torch', 'numpy', 'cupy'} & set(sys.modules)"
    environment = {**os.environ, "PYTHONPATH": str(Path(raddle.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def imports():
    """Each pair of a module and a module that it imports, even inside a function."""
    modules = {
        ".".join(path.relative_to(SOURCES).with_suffix("").parts).removesuffix(".__init__"): path
        for pattern in ("*.py", "*.pyi")
        for path in (SOURCES / "raddle").rglob(pattern)
    }
    for module, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((module, each.name) for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{module} has a relative import"
                for name in (f"{node.module}.{each.name}" for each in node.names):
                    yield module, name if name in modules else node.module


@pytest.mark.parametrize("depth", [None, 2], ids=["modules", "folders"])
def test_imports_form_no_cycle(depth):
    edges = {tuple(".".join(name.split(".")[:depth]) for name in edge) for edge in imports()}
    graph = graphlib.TopologicalSorter()
    for importer, imported in edges:
        if importer != imported:
            graph.add(importer, imported)
    order = list(graph.static_order())  # Raises at a cycle, and names it.
    assert order.index("raddle.errors") < order.index("raddle.ops") < order.index("raddle")
