"""Compiles and runs the code in the manual.

A page's kernels, commands and Python run in order, in one folder that starts with the shipped
kernels. A block whose first line is a comment such as `# gemm.tile` is saved under that name. If
that is a path in the tree, the block is a quotation instead. After `$ command` comes what it
prints, in which `...` stands for anything.
"""

import ast
import builtins
import importlib.util
import os
import re
import shlex
import shutil
import subprocess

import manual
import numpy as np
import pytest
from manual import BUILD, PAGES, ROOT

import raddle

COMMAND = re.compile(r"(?:\$ )?(?:build/bin/)?(raddle(?:-opt)? .*)")
PATH = f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}"

# What the snippets of C and C++ leave to their reader.
C_CONTEXT = "void *a_data, *stream; int64_t m, n, k;"


def is_quotation(block):
    return "/" in (block.file or "")


def shell(command, **environment):
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        env={**os.environ, "PATH": PATH, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    return result.returncode, result.stdout


def succeed(command, where):
    status, output = shell(command)
    assert status == 0, f"{where}: {command}\n{output}"


@pytest.fixture
def folder(tmp_path, tmp_path_factory, monkeypatch):
    shutil.copytree(ROOT / "examples/kernels", tmp_path, dirs_exist_ok=True)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", np.ones((8, 8)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RADDLE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "manual"))
    return tmp_path


def compile_kernel(block, folder):
    file = folder / (block.file or "example.tile")
    file.write_text(block.text, encoding="utf-8")
    if block.file and f"--import {block.file}" in manual.read(block.page):
        return  # It has no kernel, and that command compiles it.
    for target in "sm_90a", "sm_100a":
        succeed(f"raddle compile {file} --emit ptx --target {target} -o out.ptx", block)


def commands_of(block):
    """Each call of Raddle's programs, and the output that is shown for it."""
    for entry in re.split(r"^(?=\$ )", block.text.replace("\\\n", ""), flags=re.MULTILINE):
        first, _, shown = entry.partition("\n")
        lines = [(first, shown)] if entry.startswith("$ ") else [(x, "") for x in entry.split("\n")]
        yield from ((call[1], shown) for line, shown in lines if (call := COMMAND.fullmatch(line)))


def run_command(command, shown, block):
    # With a GPU, the results and the messages would be its own.
    status, output = shell(command, CUDA_VISIBLE_DEVICES="")
    if command.split()[1] in ("bench", "tune"):
        # With sound flags and source, these get as far as looking for one.
        assert status == 1 and re.search("GPU|driver", output), f"{block}: {command}\n{output}"
        return
    assert status == (1 if "error: " in shown else 0), f"{block}: {command}\n{output}"
    pattern = re.escape(shown.strip()).replace(re.escape("...\n"), ".*").replace(r"\.\.\.", ".*")
    assert not shown or re.fullmatch(pattern, output.strip(), re.DOTALL), f"{block}:\n{output}"


def operands():
    """What the snippets of Python leave to their reader."""
    shapes = dict.fromkeys(["a", "b", "c", "x", "weight"], (128, 128))
    shapes |= dict.fromkeys("qkv", (1, 1, 16, 64))
    return {"raddle": raddle} | {name: np.ones(shape, np.float16) for name, shape in shapes.items()}


def can_run(block, namespace):
    """Not if it needs torch, or a value that only the prose gives."""
    tree = ast.parse(block.text, str(block))
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    bound |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    used = {node.id for node in names}
    return "torch" not in used and used <= {*bound, *namespace, *dir(builtins)}


@pytest.mark.parametrize("page", PAGES, ids=manual.name_of)
def test_a_page_works_from_top_to_bottom(page, folder):
    namespace = operands()
    for block in manual.blocks_of(page):
        if is_quotation(block):
            assert block.text.split("\n", 1)[1] in manual.read(block.file), block
        elif block.language == "tile":
            compile_kernel(block, folder)
        elif block.language == "python" and can_run(block, namespace):
            exec(compile(block.text, str(block), "exec"), namespace)
        elif block.language in ("", "console"):
            for command, shown in commands_of(block):
                run_command(command, shown, block)


@pytest.mark.parametrize("block", manual.blocks_in("python"), ids=str)
def test_python_names_only_what_exists(block):
    ast.parse(block.text, str(block))
    for path in re.findall(r"(?<![\w.])raddle((?:\.\w+)+)", block.text):
        owner = raddle
        for name in path.split(".")[1:]:
            if hasattr(owner, name):
                owner = getattr(owner, name)
            else:
                assert importlib.util.find_spec(f"{owner.__name__}.{name}"), path
                break


@pytest.mark.parametrize(
    "block", [each for each in manual.blocks_in("c", "cpp") if not is_quotation(each)], ids=str
)
def test_c_and_cpp_compile(block, folder):
    lines = block.text.splitlines()
    includes = [line for line in lines if line.startswith("#include")]
    statements = [line for line in lines if line not in includes]
    context = C_CONTEXT + "void *a, *b, *c;"
    if "gemm_f16.h" in block.text:
        succeed("raddle compile gemm.tile -D T=f16 --emit c --name gemm_f16 -o gemm_f16", block)
        context = C_CONTEXT + "raddle_device *device; raddle_tensor b, c;"
    source = folder / f"example.{block.language}"
    program = ["#include <stdio.h>", *includes, context, "int main(void) {", *statements, "}"]
    source.write_text("\n".join(program), encoding="utf-8")
    compiler = "clang-22 -std=c11" if block.language == "c" else "clang++-22 -std=c++20"
    succeed(f"{compiler} -fsyntax-only -I. -I{shlex.quote(str(ROOT))}/include {source.name}", block)


@pytest.mark.parametrize("block", manual.blocks_in("mlir"), ids=str)
def test_the_dialect_parses(block, folder):
    (folder / "example.mlir").write_text(block.text, encoding="utf-8")
    if block.text.startswith("tile.kernel"):
        succeed("raddle run example.mlir --dim N=5 --on sim --check", block)
    elif block.text.startswith("!"):
        succeed(f"""echo 'tile.kernel @k(in "x" %x: {block.text}) {{}}' | raddle-opt""", block)
    else:
        # An op's example has neither its operands nor a kernel, and that must be its only fault.
        _, output = shell("raddle-opt example.mlir")
        for fault in re.findall("error: (.*)", output):
            assert re.search("undeclared SSA value|of its kernel|op .tile.kernel", fault), output
