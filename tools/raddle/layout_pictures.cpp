#include "tools/raddle/layout_pictures.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"

#include <fmt/format.h>

#include <bit>
#include <map>
#include <set>
#include <stdexcept>

namespace raddle::cli {
namespace {

using layout::Layout;

constexpr int64_t maxCells = 1 << 16, maxSide = 1024, maxHoldings = 1 << 22;
constexpr int64_t warpSize = 32;
/// Shared memory serves one word of each bank in a cycle, and a thread reads at most a vector.
constexpr int64_t bankCount = 32, bankBytes = 4, lineBytes = bankCount * bankBytes,
                  vectorBytes = 16;

Grid emptyGrid(int64_t rows, int64_t columns) {
  if (rows > maxSide || columns > maxSide || rows * columns > maxCells)
    throw std::runtime_error(
        fmt::format("this picture would have {}x{} cells, but the limit is {} in all and {} along "
                    "a side; draw a smaller piece, in which the pattern shows",
                    rows, columns, maxCells, maxSide));
  return {rows, columns};
}

Grid gridOfIndices(const Layout &layout) {
  int64_t rows = layout.rank() == 1 ? 1 : layout.mode(0).size();
  return emptyGrid(rows, layout.size() / rows);
}

/// Labels each run of rows that one warp holds with that warp, at its first row.
std::vector<std::string> warpLabels(const Grid &grid) {
  std::vector<std::string> labels(grid.rows);
  for (int64_t row = 0; row < grid.rows; ++row) {
    int64_t warp = grid.at(row, 0).group;
    for (int64_t column = 1; column < grid.columns; ++column)
      if (grid.at(row, column).group != warp)
        return {};
    if (warp >= 0 && (row == 0 || grid.at(row - 1, 0).group != warp))
      labels[row] = fmt::format("warp {}", warp);
  }
  return labels;
}

/// The widest access to which every element is aligned.
int64_t accessBytes(const layout::SwizzledLayout &bytes) {
  uint64_t bits = vectorBytes;
  for (int64_t index = 0; index < bytes.layout.size(); ++index) {
    if (bytes.layout(index) < 0)
      throw std::runtime_error("shared memory has no negative offsets; give positive strides");
    bits |= bytes(index);
  }
  return int64_t{1} << std::countr_zero(bits);
}

std::string banksOf(int64_t offset, int64_t width) {
  int64_t first = offset / bankBytes % bankCount;
  return width <= bankBytes ? std::to_string(first)
                            : fmt::format("{}-{}", first, first + width / bankBytes - 1);
}

/// The most words that one bank must serve at once, where consecutive threads read these offsets.
int64_t conflictOf(llvm::ArrayRef<int64_t> offsets, int64_t width) {
  size_t together = std::min(warpSize, lineBytes / width), worst = 1;
  for (; !offsets.empty(); offsets = offsets.drop_front(std::min(together, offsets.size()))) {
    std::array<std::set<int64_t>, bankCount> words;
    for (int64_t offset : offsets.take_front(together)) {
      std::set<int64_t> &bank = words[offset / bankBytes % bankCount];
      bank.insert(offset / bankBytes);
      worst = std::max(worst, bank.size());
    }
  }
  return worst;
}

/// The lines of shared memory that hold any of a matrix's elements.
Grid memoryOf(const layout::SwizzledLayout &bytes, int64_t rows, int64_t width) {
  std::map<int64_t, int64_t> rowOfLine;
  for (int64_t index = 0; index < bytes.layout.size(); ++index)
    rowOfLine.try_emplace(bytes(index) / lineBytes);
  Grid memory = emptyGrid(std::ssize(rowOfLine), lineBytes / width);
  memory.caption = {"Shared memory: banks across, and byte offsets down.",
                    "A cell gives the row and the column of the element that lies there."};
  for (auto &[line, row] : rowOfLine) {
    row = std::ssize(memory.left);
    memory.left.push_back(std::to_string(line * lineBytes));
  }
  for (int64_t offset = 0; offset < lineBytes; offset += width)
    memory.above.push_back(banksOf(offset, width));
  for (int64_t index = bytes.layout.size(); index-- > 0;)
    memory.at(rowOfLine[bytes(index) / lineBytes], bytes(index) % lineBytes / width) = {
        .label = fmt::format("{},{}", index % rows, index / rows),
        .colour = index / rows,
        .standsOut = index < rows,
        .run = index + 1};
  return memory;
}

} // namespace

std::vector<Grid> pictureOffsets(const Layout &offsets) {
  Grid grid = gridOfIndices(offsets);
  grid.caption = {offsets.rank() == 1 ? "The offset of each index."
                                      : "Offsets, with the first mode down and the rest across."};
  for (auto [index, cell] : llvm::enumerate(grid.cells)) {
    int64_t offset = offsets(index);
    cell = {.label = std::to_string(offset), .colour = offset, .run = static_cast<int64_t>(index)};
  }
  return {grid};
}

std::vector<Grid> pictureThreads(const Layout &held, TileShape tile, TileShape shown) {
  Grid grid = emptyGrid(shown.rows, shown.columns);
  if (held.size() > maxHoldings)
    throw std::runtime_error(fmt::format(
        "this layout has {} pairs of a thread and a value, but the limit for a picture is {}",
        held.size(), maxHoldings));
  llvm::fill(grid.cells, Cell{.run = -1, .group = -1});
  int64_t threads = held.mode(0).size(), values = held.size() / threads;
  bool hasReplicas = false;
  for (int64_t thread = 0; thread < threads; ++thread) {
    for (int64_t value = 0; value < values; ++value) {
      auto [column, row] = std::div(held(thread + value * threads), tile.rows);
      if (row >= shown.rows || column >= shown.columns)
        continue;
      Cell &cell = grid.at(row, column);
      if (cell.label.empty()) {
        cell = {.label = std::to_string(thread),
                .subscript = std::to_string(value),
                .colour = thread,
                .standsOut = thread == 0,
                .run = thread,
                .group = thread / warpSize};
      } else if (!cell.label.starts_with("*")) {
        cell.label.insert(0, "*");
        hasReplicas = true;
      }
    }
  }
  grid.right = warpLabels(grid);
  grid.caption = {"A cell gives the thread that holds it, and in small type which of its values."};
  if (hasReplicas)
    grid.caption.emplace_back("* is held more than once, and this is the first.");
  if (shown.rows != tile.rows || shown.columns != tile.columns)
    grid.caption.push_back(fmt::format("This is a corner of the {}x{} that the threads hold.",
                                       tile.rows, tile.columns));
  return {grid};
}

std::vector<Grid> pictureBanks(const layout::SwizzledLayout &bytes) {
  Grid matrix = gridOfIndices(bytes.layout);
  int64_t width = accessBytes(bytes);
  matrix.caption = {fmt::format("The matrix: the banks of each {}-byte element.", width),
                    "Under a column is the conflict when each thread reads a row of it."};
  for (int64_t column = 0; column < matrix.columns; ++column) {
    std::vector<int64_t> offsets;
    for (int64_t row = 0; row < matrix.rows; ++row) {
      int64_t index = row + column * matrix.rows;
      matrix.at(row, column) = {.label = banksOf(offsets.emplace_back(bytes(index)), width),
                                .colour = column,
                                .standsOut = column == 0,
                                .run = index};
    }
    int64_t ways = conflictOf(offsets, width);
    matrix.below.push_back(ways == 1 ? "none" : fmt::format("{}-way", ways));
  }
  return {matrix, memoryOf(bytes, matrix.rows, width)};
}

} // namespace raddle::cli
