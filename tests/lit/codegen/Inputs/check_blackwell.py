"""usage: check_blackwell.py TARGET CUBIN KERNEL_OR_FOLDER...

Assembles each kernel into CUBIN, and fails if it spills, or has a dot but no tcgen05 MMA.
"""

import re
import subprocess
import sys
from pathlib import Path

target, cubin, *places = sys.argv[1:]
for place in map(Path, places):
    for kernel in sorted(place.glob("*.tile")) if place.is_dir() else [place]:
        command = ["raddle", "compile", kernel, "--target", target, "-v", "-o", cubin]
        report = subprocess.check_output(command, text=True, stderr=subprocess.STDOUT)
        assert " 0 bytes spilled" in report, f"{kernel}: {report}"
        sass = subprocess.check_output(["nvdisasm", "--print-code", cubin], text=True)
        has_dot = b"tile.dot" in subprocess.check_output([*command[:3], "--emit", "tile"])
        assert has_dot == (re.search(r"UTC[HIQO]MMA", sass) is not None), kernel
