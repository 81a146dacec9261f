// What `tile.print` writes. For print("step", k, "scores", s, "top", rowmax(s)):
//
//     attention.tile:9: work item (0, 3): step 2 scores f32[2, 3]
//       [0, :]  0.5  -1  -inf
//       [1, :]    2   0  0.25
//       top f32[2, 1]
//       [0, :]  0.5
//       [1, :]    2
#include "compiler/interpreter/compute.h"

#include "compiler/frontend/irgen/item.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <fmt/format.h>

#include <cmath>

using namespace mlir;

namespace raddle::interpreter {
namespace {

/// A float gets the fewest digits that read back as the same f32, which holds every narrower type.
std::vector<std::string> spellEach(const Elements &value, Type element) {
  std::vector<std::string> words;
  words.reserve(value.reals.size() + value.integers.size());
  for (float real : value.reals)
    words.push_back(std::isnan(real) ? "nan" : fmt::to_string(real));
  for (int64_t integer : value.integers)
    words.push_back(element.isInteger(1) ? fmt::to_string(integer != 0) : fmt::to_string(integer));
  return words;
}

/// "[1, 0, :]", where the other axes have these extents.
std::string subscriptOfRow(int64_t row, ArrayRef<int64_t> extents) {
  std::string text = "[";
  for (auto [index, extent] : llvm::zip(delinearize(row, computeStrides(extents)), extents))
    text += fmt::format("{:>{}}, ", index, fmt::to_string(extent - 1).size());
  return text + ":]";
}

/// A line for each run along the last axis, with the columns aligned.
std::string tabulate(ArrayRef<std::string> words, ArrayRef<int64_t> shape) {
  size_t columns = shape.back();
  std::vector<size_t> widths(columns);
  for (auto [position, word] : llvm::enumerate(words))
    widths[position % columns] = std::max(widths[position % columns], word.size());
  std::string table;
  for (auto [position, word] : llvm::enumerate(words)) {
    if (position % columns == 0)
      table += "\n  " + subscriptOfRow(position / columns, shape.drop_back());
    table += fmt::format("  {:>{}}", word, widths[position % columns]);
  }
  return table;
}

} // namespace

std::string formatPrint(tile::PrintOp op, ArrayRef<int64_t> item,
                        ArrayRef<const Elements *> values) {
  std::string record;
  if (auto place = op.getLoc()->findInstanceOf<FileLineColLoc>())
    record = llvm::formatv("{0}:{1}: ", place.getFilename().getValue(), place.getLine());
  record += llvm::formatv("work item ({0}):", llvm::make_range(item.begin(), item.end()));

  StringRef gap = " ";
  auto append = [&](StringRef words) {
    if (!words.empty())
      record += (std::exchange(gap, " ") + words).str();
  };
  for (auto [text, type, value] : llvm::zip(op.getTexts(), op->getOperandTypes(), values)) {
    append(cast<StringAttr>(text));
    std::vector<std::string> words = spellEach(*value, getElementTypeOrSelf(type));
    if (!tile::isTileType(type)) {
      append(words.front());
      continue;
    }
    append(frontend::spell(type));
    record += tabulate(words, tile::shapeOf(type));
    gap = "\n  ";
  }
  append(cast<StringAttr>(op.getTexts().getValue().back()));
  return record + "\n";
}

} // namespace raddle::interpreter
