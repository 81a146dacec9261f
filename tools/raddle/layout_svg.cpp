#include "tools/raddle/layout_svg.h"

#include "compiler/explain/render/markup.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/format.h>

namespace raddle::cli {
namespace {

using explain::escaped;

constexpr int64_t margin = 12, lineHeight = 18, cellHeight = 20, baseline = 14, padding = 6;
/// Of a monospace font at the three sizes in use, rounded up.
constexpr int64_t titleAdvance = 9, advance = 7, subscriptAdvance = 5;

constexpr std::array palette{"#cfe3ff", "#ffe0b8", "#c9efcf", "#f6d0e6",
                             "#e0d6fa", "#faf3b0", "#bdeeee", "#ffcfc7"};
constexpr const char *blank = "#f3f4f6", *ink = "#1f2937", *faintInk = "#6b7280";

int64_t widthOf(const std::vector<std::string> &texts) {
  int64_t longest = 0;
  for (const std::string &text : texts)
    longest = std::max(longest, std::ssize(text));
  return longest * advance;
}

std::vector<std::string> orNumbers(std::vector<std::string> labels, int64_t count) {
  while (std::ssize(labels) < count)
    labels.push_back(std::to_string(labels.size()));
  return labels;
}

class Drawing {
public:
  explicit Drawing(const std::string &title)
      : title(escaped(title)), width(std::ssize(title) * titleAdvance) {}

  void add(const Grid &grid) {
    for (const std::string &line : grid.caption)
      addLabel(margin, std::exchange(bottom, bottom + lineHeight), "start", line);
    std::vector<std::string> left = orNumbers(grid.left, grid.rows);
    std::vector<std::string> above = orNumbers(grid.above, grid.columns);
    cellWidth = std::max({2 * advance, widthOf(above), widthOf(grid.below)});
    for (const Cell &cell : grid.cells)
      cellWidth = std::max(cellWidth, std::ssize(cell.label) * advance +
                                          std::ssize(cell.subscript) * subscriptAdvance);
    cellWidth += 2 * padding;
    originX = margin + widthOf(left) + padding;
    originY = bottom + padding + cellHeight;

    addCells(grid);
    addBorders(grid, &Cell::run, faintInk, 1);
    addBorders(grid, &Cell::group, ink, 2);
    for (auto [row, text] : llvm::enumerate(left))
      addLabel(x(0) - padding, y(row), "end", text);
    for (auto [row, text] : llvm::enumerate(grid.right))
      addLabel(x(grid.columns) + padding, y(row), "start", text);
    for (auto [column, text] : llvm::enumerate(above))
      addLabel(x(column) + cellWidth / 2, y(-1), "middle", text);
    for (auto [column, text] : llvm::enumerate(grid.below))
      addLabel(x(column) + cellWidth / 2, y(grid.rows), "middle", text);

    bottom = y(grid.rows + !grid.below.empty()) + margin;
    width = std::max(
        {width, widthOf(grid.caption), x(grid.columns) + padding + widthOf(grid.right) - margin});
  }

  std::string finish() const {
    return fmt::format(
        R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="monospace" font-size="11" fill="{2}">)"
        "\n<title>{3}</title>\n"
        R"(<path d="M0 0H{0}V{1}H0z" fill="white"/>)"
        "\n"
        R"(<text x="{4}" y="{5}" font-size="14" font-weight="bold">{3}</text>)"
        "\n{6}</svg>\n",
        width + 2 * margin, bottom, ink, title, margin, margin + baseline, body);
  }

private:
  int64_t x(int64_t column) const { return originX + column * cellWidth; }
  int64_t y(int64_t row) const { return originY + row * cellHeight; }

  void addLabel(int64_t anchorX, int64_t top, const char *anchor, const std::string &text) {
    if (!text.empty())
      body += fmt::format(R"(<text x="{}" y="{}" text-anchor="{}" fill="{}">{}</text>)"
                          "\n",
                          anchorX, top + baseline, anchor, faintInk, escaped(text));
  }

  void addCells(const Grid &grid) {
    body += "<g text-anchor=\"middle\">\n";
    for (int64_t row = 0; row < grid.rows; ++row)
      for (int64_t column = 0; column < grid.columns; ++column)
        addCell(grid.at(row, column), x(column), y(row));
    body += "</g>\n";
  }

  void addCell(const Cell &cell, int64_t left, int64_t top) {
    const char *fill = cell.label.empty() ? blank
                       : cell.standsOut   ? "#1d4ed8"
                                          : palette[cell.colour & (palette.size() - 1)];
    body += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="{}"/>)", left, top,
                        cellWidth, cellHeight, fill);
    std::string content = escaped(cell.label);
    if (!cell.subscript.empty())
      content += fmt::format(R"(<tspan dx="1" dy="3" font-size="8">{}</tspan>)", cell.subscript);
    if (!content.empty())
      body += fmt::format(R"(<text x="{}" y="{}"{}>{}</text>)", left + cellWidth / 2,
                          top + baseline, cell.standsOut ? R"( fill="white")" : "", content);
    body += "\n";
  }

  /// Draws the grid's outline, and a line wherever neighbours differ in `key`.
  void addBorders(const Grid &grid, int64_t Cell::*key, const char *colour, int thickness) {
    std::string path =
        fmt::format("M{} {}H{}V{}H{}z", x(0), y(0), x(grid.columns), y(grid.rows), x(0));
    for (int64_t row = 0; row < grid.rows; ++row) {
      for (int64_t column = 0; column < grid.columns; ++column) {
        int64_t own = grid.at(row, column).*key;
        if (column > 0 && grid.at(row, column - 1).*key != own)
          path += fmt::format("M{} {}v{}", x(column), y(row), cellHeight);
        if (row > 0 && grid.at(row - 1, column).*key != own)
          path += fmt::format("M{} {}h{}", x(column), y(row), cellWidth);
      }
    }
    body += fmt::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="{}" )"
                        R"(shape-rendering="crispEdges"/>)"
                        "\n",
                        path, colour, thickness);
  }

  std::string title, body;
  int64_t width, bottom = margin + lineHeight + padding;
  int64_t originX = 0, originY = 0, cellWidth = 0; ///< Of the grid being added.
};

} // namespace

std::string toSvg(const std::string &title, const std::vector<Grid> &grids) {
  Drawing drawing(title);
  for (const Grid &grid : grids)
    drawing.add(grid);
  return drawing.finish();
}

} // namespace raddle::cli
