"""Writes and prints small .npy files, sharing no code with the program under test.

npy.py write FILE DESCR C|F ROWSxCOLUMNS VALUE...    the values in the file's own order
npy.py show FILE
"""

import ast
import struct
import sys
from pathlib import Path

CODES = {"f2": "e", "f4": "f", "f8": "d", "c8": "d"}
CODES |= {"i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q"}
BITS = {"f1": "B", "V1": "B", "V2": "H"}  # As ml_dtypes saves its types.
CODES |= BITS


def write(path: str, descr: str, order: str, shape: str, *texts: str) -> None:
    extents = tuple(int(extent) for extent in shape.split("x"))
    header = repr({"descr": descr, "fortran_order": order == "F", "shape": extents}) + "\n"
    are_floats = descr[1] in "fc" and descr[1:] not in BITS
    values = [float(text) if are_floats else int(text, 0) for text in texts]
    data = struct.pack(f"{descr[0].replace('|', '<')}{len(values)}{CODES[descr[1:]]}", *values)
    prefix = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header))
    Path(path).write_bytes(prefix + header.encode() + data)


def show(path: str) -> None:
    data = Path(path).read_bytes()
    start = 10 + struct.unpack("<H", data[8:10])[0]
    assert data.startswith(b"\x93NUMPY\x01\x00") and start % 64 == 0
    header = ast.literal_eval(data[10:start].decode())
    values = struct.iter_unpack("<" + CODES[header["descr"][1:]], data[start:])
    print(header["descr"], header["shape"], *(value for (value,) in values))


if sys.argv[1] == "write":
    write(*sys.argv[2:])
else:
    show(sys.argv[2])
