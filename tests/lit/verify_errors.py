"""Checks that `raddle compile` refuses each case in a file, at the right place and in its words.

A line of `# -----` separates the cases. A comment under the faulty line has a caret at the column
of the error, and then the start of the message. `# flags: ...` adds to the command.

A file may open with a template: a kernel with a line of `...`, indented by four spaces. A case that
starts with that indent holds only statements, and is compiled in place of that line.
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

INDENT = " " * 4
HOLE = INDENT + "...\n"


def cases_in(source: Path) -> Iterator[tuple[int, str]]:
    """Each case as a whole source. Numbered from the line given, its lines match the file's."""
    opening, closing, line = "", "", 1
    for part in source.read_text(encoding="utf-8").split("# -----\n"):
        if HOLE in part:
            opening, closing = part.split(HOLE)
        elif part.startswith(INDENT):
            yield line - opening.count("\n"), opening + part + closing
        else:
            yield line, part
        line += part.count("\n") + 1


def fault_of(case: str, first_line: int, scratch: Path) -> str | None:
    mark = re.search(r"^(# *)\^ (.*)$", case, re.MULTILINE)
    if not mark:
        return f"the case at line {first_line} expects no error"
    line = first_line - 1 + case.count("\n", 0, mark.start())
    expected = f"{scratch}:{line}:{len(mark[1]) + 1}: error: {mark[2]}"

    scratch.write_text("\n" * (first_line - 1) + case, encoding="utf-8")
    flags = " ".join(re.findall(r"^# flags: (.*)$", case, re.MULTILINE)).split()
    command = ["raddle", "compile", str(scratch), "--emit", "tile", *flags]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    if result.returncode == 1 and result.stderr.startswith(expected):
        return None
    return f"expected {expected}\nbut exit status {result.returncode}, and {result.stderr}"


def main() -> int:
    source = Path(sys.argv[1])
    faults = []
    with tempfile.TemporaryDirectory() as folder:
        for first_line, case in cases_in(source):
            if fault := fault_of(case, first_line, Path(folder) / source.name):
                faults.append(fault)
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
