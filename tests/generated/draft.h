// The text of a kernel as it is being written, and what its launch needs.
#pragma once

#include "tests/generated/bounds.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <deque>
#include <map>
#include <string>
#include <vector>

template <>
struct fmt::formatter<raddle_type> : formatter<string_view> {
  auto format(raddle_type type, format_context &context) const {
    return formatter<string_view>::format(raddle_type_name(type), context);
  }
};

namespace raddle::test {

/// An axis of a tensor, or the end of a range: a literal, or a dimension with its size at launch.
struct Extent {
  std::string text;
  int64_t size = 0;
};

inline Extent fixed(int64_t size) { return {std::to_string(size), size}; }

/// The extent, or the next even one if elements of this type come in pairs.
inline Extent suiting(Type type, const Extent &extent) {
  return isPacked(type) && extent.size % 2 ? fixed(extent.size + 1) : extent;
}

struct DraftTensor {
  std::string name;
  Type type;
  std::vector<Extent> shape;
  std::string access; ///< Empty, "out", "inout" or "scratch".
  std::string data;   ///< The words of its `# tensor` line; see trial.h.
  Bounds bounds;
  bool isOptional = false;
  std::string typeParameter = {}; ///< If given, it is declared as this instead.

  std::string typeName() const {
    return typeParameter.empty() ? raddle_type_name(type) : typeParameter;
  }
};

/// Gives an output defined contents, 1, in place of poison.
inline DraftTensor &makeReadable(DraftTensor &tensor) {
  if (tensor.access == "out") {
    tensor.access = "inout";
    tensor.data = "from=1 to=1" + tensor.data;
  }
  return tensor;
}

/// Gives an output small random contents, and returns their bounds.
inline Bounds fill(DraftTensor &tensor) {
  bool hasSign = !isUnsigned(tensor.type) && tensor.type != RADDLE_E8M0;
  tensor.access = "inout";
  tensor.data = fmt::format("from={} to=3{}", hasSign ? -3 : 1, tensor.data);
  return afterCast({3}, tensor.type);
}

class Draft {
public:
  /// A name that nothing has yet.
  std::string fresh(std::string_view stem);

  /// A dimension; or a scalar argument, if no tensor comes to bind it.
  Extent dimension(int64_t size);
  std::string scalarArgument(Type type, double value);
  DraftTensor &add(DraftTensor tensor) { return tensors.emplace_back(std::move(tensor)); }

  /// Adds a line of the body, indented by its braces.
  void line(std::string_view text);

  /// The whole file, in the form that trial.h describes.
  std::string text() const;

  std::vector<Extent> dimensions;
  std::deque<DraftTensor> tensors;
  std::vector<std::string> definitions; ///< The functions and constants after the kernel.
  std::vector<std::string> parameters;
  std::vector<std::string> requirements;
  std::vector<std::string> launchWords;
  bool isInvariant = false;

private:
  std::map<std::string, int, std::less<>> counts;
  std::vector<std::string> scalars;
  std::string body;
  size_t depth = 1;
};

} // namespace raddle::test
