"""A ragged gradient fills only what its views leave out, and stores where they don't overlap."""

import itertools

import numpy as np
import pytest

import raddle

SQUARES = """
kernel squares(w: f32[U, 2, 8], starts: i32[B + 1], out y: f32[B, 2, 8]) {
  parallel b in B, h in 2 {
    let own = w[starts[b]:starts[b + 1]]
    var total = zeros<f32>(1, 8)
    for j in tiles(starts[b + 1] - starts[b], 64) { total += colsum(own[j, h, :] * own[j, h, :]) }
    y[b, None, h, :] = total
  }
}
"""
ROWS = 1700  # Several tiles of the fill.
TABLES = {
    "whole": [0, 700, 700, 1100, ROWS],
    "both ends left out": [600, 650, 1030],
    "past the ends": [-9, 5, ROWS + 40],
    "overlapping": [0, 900, 100, ROWS],
    "twice the same": [0, ROWS, 0, ROWS],
    "padded with zeros": [0, 1300, 0, 0],
    "in falling order": [1100, ROWS, 0, 0, 1100],
    "a gap": [1200, ROWS, 0, 520],
    "empty": [800, 800],
    "none": [0],
    "too many to look at": list(range(0, 1600, 40)),
}


@pytest.fixture(scope="module")
def backward():
    return raddle.compile(SQUARES, lazy=True).gradient("w", half="backward")


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_row_gets_its_gradient(backward, table):
    random = np.random.default_rng(0)
    w = random.integers(-3, 4, (ROWS, 2, 8)).astype(np.float32)
    dy = random.integers(-3, 4, (len(table) - 1, 2, 8)).astype(np.float32)
    expected = np.zeros_like(w)
    for term, (start, end) in zip(dy, itertools.pairwise(table), strict=True):
        rows = slice(max(start, 0), max(end, 0))
        expected[rows] += 2 * w[rows] * term

    dw = np.full_like(w, np.nan)
    backward(w, np.array(table, np.int32), dy, dw)
    np.testing.assert_array_equal(dw, expected)
