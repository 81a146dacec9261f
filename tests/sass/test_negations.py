"""ptxas has not turned min(c - x, y) into min(x - c, y)."""

import re
from pathlib import Path

import pytest
from hazards import disassemble

import raddle

REGRESSIONS = Path(__file__).resolve().parents[1] / "generated/regressions"


@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
def test_the_rows_that_are_left_in_an_unrolled_loop(target):
    kernel = raddle.compile(REGRESSIONS / "edge_of_an_unrolled_loop.tile", target=target)
    minima = [each.text for each in disassemble(kernel.emit("cubin")) if "MNMX" in each.text]
    assert minima
    # Six rows are left, and then two.
    assert not [each for each in minima if re.search(r"0xfffffff[ae]", each)]
