"""Gathers a seed corpus for each fuzz target from the tree, with the `raddle` on the PATH.

seeds.py FOLDER    fills FOLDER/artifact, layout, npy, ptx and source
"""

import hashlib
import itertools
import math
import re
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KERNELS = ROOT / "examples/kernels"
SMALL = ["-D", "BM=64", "-D", "BN=64"]


def emit(kernel, stage, *flags):
    command = ["raddle", "compile", KERNELS / f"{kernel}.tile", "--emit", stage, "-o", "-", *flags]
    return subprocess.check_output(command)


def artifact():
    yield (ROOT / "tests/runtime/format1.raddle").read_bytes()
    for kernel in "rmsnorm", "logprobs":
        yield emit(kernel, "artifact")


def layout():
    tests = (ROOT / "tests/layout/parser_test.cpp").read_text()
    yield from (text.encode() for text in re.findall(r'\{"([^"\\]*)",', tests))


def npy():
    types = "|b1", "|i1", ">i2", "<u8", "<f2", ">f4", "<f8", "<f16"
    for descr, (version, shape) in itertools.product(types, enumerate([(), (2, 4), (3, 0)], 1)):
        header = repr({"descr": descr, "fortran_order": version == 2, "shape": shape}).encode()
        length = len(header).to_bytes(2 if version == 1 else 4, "little")
        data = bytes(range(math.prod(shape) * int(descr[2:])))
        yield b"\x93NUMPY" + bytes([version, 0]) + length + header + data


def ptx():
    """Whole modules, and one of each instruction in a module of its own."""
    seen = set()
    for kernel, target in itertools.product(("gemm", "attention_fp8"), ("sm_90a", "sm_100a")):
        text = emit(kernel, "ptx", "--target", target, *SMALL * (kernel == "gemm"))
        yield text
        start = re.match(rb".*?\.entry.*?\{(\s*\.reg[^;]*;)*", text, re.DOTALL)[0]
        for statement, opcode in re.findall(rb"^\s*((?:@\S+ )?([a-z][\w.:]+)[^;]*;)", text, re.M):
            if opcode not in seen:
                seen.add(opcode)
                yield start + b"\n" + statement + b"\n}\n"


def source():
    for path in sorted(KERNELS.rglob("*.tile")):
        yield path.read_bytes()
    for path in sorted(ROOT.glob("tests/execution/kernels/*.tile")):
        yield from re.findall(rb"^kernel .*?^}", path.read_bytes(), re.DOTALL | re.M)
    cases_in = runpy.run_path(str(ROOT / "tests/lit/verify_errors.py"))["cases_in"]
    for path in sorted([*ROOT.glob("tests/lit/frontend/*.*"), *ROOT.glob("tests/lit/tile/*.*")]):
        if path.match("*_errors.tile"):
            yield from (case.encode() for _, case in cases_in(path))
        else:
            yield from re.split(rb"\n(?:#|//) ?---.*\n", path.read_bytes())
    for kernel in "gemm_mx", "attention", "attention_decode", "logprobs", "rope":
        yield emit(kernel, "tile")


for seeds in artifact, layout, npy, ptx, source:
    folder = Path(sys.argv[1], seeds.__name__)
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds():
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
