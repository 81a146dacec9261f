// Grids of labelled cells, as SVG.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace raddle::cli {

struct Cell {
  std::string label; ///< A cell without one is left blank.
  std::string subscript;
  int64_t colour = 0; ///< Any number; the palette repeats after eight.
  bool standsOut = false;
  /// A line separates cells of different runs, and a heavy one those of different groups.
  int64_t run = 0, group = 0;
};

struct Grid {
  Grid(int64_t rows, int64_t columns) : rows(rows), columns(columns), cells(rows * columns) {}

  Cell &at(int64_t row, int64_t column) { return cells[row + column * rows]; }
  const Cell &at(int64_t row, int64_t column) const { return cells[row + column * rows]; }

  int64_t rows, columns;
  std::vector<Cell> cells; ///< Column-major.
  std::vector<std::string> caption;
  /// A label for each row or column, or none at all. Those above and to the left default to
  /// numbers.
  std::vector<std::string> left, above, right, below;
};

/// The grids one under another, each under its caption.
std::string toSvg(const std::string &title, const std::vector<Grid> &grids);

} // namespace raddle::cli
