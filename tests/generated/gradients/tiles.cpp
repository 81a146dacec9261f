// The forms that move a tile's elements or combine them.
#include "tests/generated/gradients/writer.h"

namespace raddle::test::smooth {

Index whole(int64_t length) {
  std::string size = std::to_string(length);
  return {.length = length, .size = size, .extent = fixed(length), .limit = size};
}

Axes with(Axes axes, size_t axis, Index index) {
  axes[axis] = std::move(index);
  return axes;
}

Axes mixedAlong(Axes axes, size_t axis) {
  axes[axis].live.reset();
  return axes;
}

std::string sizesOf(const Axes &axes) {
  std::vector<std::string> sizes(axes.size());
  std::ranges::transform(axes, sizes.begin(), &Index::size);
  return fmt::format("{}", fmt::join(sizes, ", "));
}

std::string positions(const Axes &axes, size_t axis) {
  if (axes.size() == 2)
    return fmt::format("{}({})", axis == 0 ? "rows" : "cols", axes[axis].span());
  return fmt::format("reshape(cols({}), {})", axes[axis].span(),
                     sizesOf(with(Axes(axes.size(), whole(1)), axis, axes[axis])));
}

std::string along(const Axes &axes, size_t axis, std::string_view index) {
  std::vector<std::string_view> indices(axes.size(), ":");
  indices[axis] = index;
  return fmt::format("[{}]", fmt::join(indices, ", "));
}

int64_t Writer::length() {
  return isLarge ? choose.oneOf({16, 32, 64, 16, 24}) : choose.oneOf({4, 2, 3, 4, 5, 8, 6, 1});
}

/// An axis to sum along: often a span in scope, so that a work item or a step has its own part.
Index Writer::innerAxis(const Axes &taken) {
  std::vector<Index> spans = scope.indices;
  std::erase_if(spans, [&](const Index &index) {
    return index.length == 0 || index.isAuto || std::ranges::count(taken, index.name, &Index::name);
  });
  return !spans.empty() && choose.chance(45) ? choose.oneOf(spans) : whole(length());
}

/// One whose length the kernel may rely on.
std::optional<size_t> Writer::fixedAxisOf(const Axes &axes) {
  std::vector<size_t> fixed;
  for (size_t axis = axes.size(); axis-- > 0;)
    if (!axes[axis].isAuto && axes[axis].length > 1)
      fixed.push_back(axis);
  return fixed.empty() ? std::nullopt : std::optional(choose.oneOf(fixed));
}

std::string Writer::dot(const std::string &left, const std::string &right, int64_t depth) {
  return fmt::format("dot({0}({1}), {0}({2})){3}", isNarrow ? "T" : "f32", left, right,
                     depth > 8   ? " * 0.125"
                     : depth > 2 ? " * 0.5"
                                 : "");
}

/// Real kernels mostly multiply what they load.
std::string Writer::factor(const Axes &axes) {
  return choose.chance(isOrdinary ? 20 : 55) ? term(axes) : let(axes, load(axes));
}

std::string Writer::product(const Axes &axes) {
  Index inner = innerAxis(axes);
  std::string left = choose.part("left", [&] { return factor({axes[0], inner}); });
  std::string right = choose.part("right", [&] {
    return choose.chance(50) ? factor({axes[1], inner}) + ".T" : factor({inner, axes[1]});
  });
  return dot(left, right, inner.length);
}

/// Where `T` is f32, it is spelled out without rounding.
std::string Writer::scaledProduct(const Axes &axes) {
  Index depth = whole(32), groups = whole(2);
  std::vector<std::string> operands;
  for (const Axes &own :
       {Axes{axes[0], depth}, {axes[0], groups}, {depth, axes[1]}, {groups, axes[1]}}) {
    operands.push_back(let(own, load(own)));
    draft.tensors.back().data += " coarse";
  }
  return fmt::format(
      "(T == f32 ? dot({0} * repeat(abs({1}), 16, 1), {2} * repeat(abs({3}), 16, 0)) "
      ": dot_scaled(e4m3({0}), e4m3({1}), e4m3({2}), e4m3({3}))) * 0.125",
      operands[0], operands[1], operands[2], operands[3]);
}

/// Reduces along a unit axis of the result, or else along a new one. `open` gives its index.
std::string Writer::reduced(const Axes &axes, std::string_view kind,
                            const std::function<Sweep(const Axes &, size_t)> &open) {
  Axes own = axes;
  size_t axis = std::ranges::find_if(axes, &Index::isUnit) - axes.begin();
  if (axis == axes.size())
    own.push_back(whole(1));
  auto [index, mask] = open(own, axis);
  own[axis] = index;
  std::string operand = term(own);
  if (!mask.empty())
    operand = fmt::format("where({}, {}, {})", mask, operand,
                          kind == "sum"   ? "0"
                          : kind == "max" ? "-inf"
                                          : "inf");
  return fmt::format("{}({}, axis = {}){}{}", kind, operand, axis,
                     axis == axes.size() ? along(own, axis, "0") : "",
                     kind == "sum" ? " * 0.25" : "");
}

std::string Writer::reduction(const Axes &axes) {
  if (axes.size() > 2 ||
      (isLarge && axes.size() == 2 && std::ranges::none_of(axes, &Index::isUnit)))
    return combined(axes, term(axes));
  return reduced(axes, choose.oneOf({"sum", "max", "sum", "min"}),
                 [&](const Axes &, size_t) { return Sweep{innerAxis(axes)}; });
}

std::string Writer::normalized(const Axes &axes, size_t axis) {
  Axes own = mixedAlong(axes, axis);
  std::string operand = term(own);
  size_t form = choose.weighted({25, 20, 15, 15, 25});
  if (form < 3)
    return fmt::format(fmt::runtime(std::array{"{0} * rsqrt(sum({0} * {0}, {1}) / {2} + 0.25)",
                                               "{0} - sum({0}, {1}) / {2}",
                                               "{0} / (max(abs({0}), axis = {1}) + 0.5)"}[form]),
                       operand, axis, axes[axis].length);
  std::string top = fmt::format("max({}, axis = {})", operand, axis);
  if (choose.chance(30)) {
    std::string name = draft.fresh("fixed");
    draft.definitions.push_back(
        fmt::format("fn {}(x) {{ return x }} gradient(d) {{ return None }}", name));
    // No other term may use what lacks the maximum's share.
    std::string weights = fmt::format("exp({} - {}({}))", operand, name, top);
    return fmt::format("{0} / sum({0}, {1})", weights, axis);
  }
  std::string shifted = let(own, fmt::format("{} - {}", operand, top));
  std::string weights = let(own, fmt::format("exp({})", shifted));
  return form == 3 ? fmt::format("{} - log(sum({}, {}))", shifted, weights, axis)
                   : fmt::format("{0} / sum({0}, {1})", weights, axis);
}

std::string Writer::scanned(const Axes &axes, size_t axis) {
  Axes own = mixedAlong(axes, axis);
  std::string operand = term(own);
  switch (choose.weighted({40, 15, 25, 20})) {
  case 0:
    return fmt::format("cumsum({}, {}) * 0.5", operand, axis);
  case 1:
    return fmt::format("scan({}, {}, max)", operand, axis);
  case 2: {
    std::string name = draft.fresh("chain");
    draft.definitions.push_back(
        fmt::format("fn {}(a1, b1, a2, b2) {{ return a1 * a2, b1 * a2 + b2 }}", name));
    return fmt::format("scan([sigmoid({}), {}], {}, {})[1]", term(own), operand, axis, name);
  }
  default:
    return fmt::format("sort({}, {}{})[0]", operand, axis,
                       choose.oneOf({"", ", ascending = true"}));
  }
}

std::string Writer::moved(const Axes &axes, size_t axis) {
  int64_t count = axes[axis].length;
  auto ofLength = [&](int64_t length) { return term(with(axes, axis, whole(length))); };
  bool isEven = count % 2 == 0, isLast = axis + 1 == axes.size();
  bool isFixed = std::ranges::none_of(axes, &Index::isAuto);
  switch (choose.weighted({20, 12, 15, isEven && isLast ? 15 : 0, isEven ? 10 : 0, 10,
                           axes.size() > 1 ? 15 : 0, isFixed ? 10 : 0, axes.size() < 3 ? 8 : 0})) {
  case 0: {
    int64_t start = choose.between(0, 2);
    return ofLength(count + 2) + along(axes, axis, fmt::format("{}:{}", start, start + count));
  }
  case 1: {
    int64_t stride = choose.between(2, 3), start = choose.between(0, stride - 1);
    return ofLength(count * stride) + along(axes, axis, fmt::format("{}::{}", start, stride));
  }
  case 2: {
    int64_t first = choose.between(1, count - 1);
    std::string front = ofLength(first);
    return fmt::format("concat({}, {}, {})", front, ofLength(count - first), axis);
  }
  case 3: {
    std::string even = ofLength(count / 2);
    return fmt::format("interleave({}, {})", even, ofLength(count / 2));
  }
  case 4:
    return fmt::format("repeat({}, 2, {})", ofLength(count / 2), axis);
  case 5:
    return fmt::format("topk({}, {}, {})[0]", ofLength(count + 3), count, axis);
  case 6: {
    Axes rotated = axes;
    std::ranges::rotate(rotated, rotated.begin() + 1);
    return fmt::format("permute({}, {})", term(rotated), axes.size() == 2 ? "1, 0" : "2, 0, 1");
  }
  case 7: {
    Axes reversed;
    for (const Index &index : axes)
      reversed.insert(reversed.begin(), whole(index.length));
    return fmt::format("reshape({}, {})", term(reversed), sizesOf(axes));
  }
  default: {
    // One of a few tiles, or none, by an index from the data.
    Axes stacked = axes;
    stacked.insert(stacked.begin(), whole(2));
    std::string tiles = term(stacked);
    return tiles + along(stacked, 0, fmt::format("argmax({}, 0)[0]", term({whole(3)})));
  }
  }
}

} // namespace raddle::test::smooth
