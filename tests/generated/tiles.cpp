// The forms that move elements: reductions and rearrangements.
#include "tests/generated/writer.h"

#include <numeric>

namespace raddle::test {

Term Writer::reduce(Term term, size_t axis, bool toleratesError) {
  auto count = static_cast<double>(term.shape[axis]);
  Type type = factsOf(term.type).isFloat ? term.type : RADDLE_I64;
  Shape shape = term.shape;
  shape[axis] = 1;
  std::string direction = axis == 0 ? "col" : "row";
  if (choose.chance(45)) {
    const char *pattern =
        shape.size() != 2 || choose.chance(30) ? "{1}({2}, axis = {3})" : "{}{}({})";
    return let(type, shape, term.bounds,
               fmt::format(fmt::runtime(pattern), direction, choose.oneOf({"max", "min"}),
                           term.text, axis));
  }

  double steps = stepsOf(type == RADDLE_I64 ? type : RADDLE_F32);
  if (type == RADDLE_F16)
    steps = std::min(steps, factsOf(type).largest);
  if (term.bounds.error == 0 && term.bounds.steps() * count > steps)
    term = tame(term, steps / count);
  Bounds bounds = times(count, term.bounds);
  bounds.error += toleratesError && bounds.error > 0 ? count * bounds.magnitude * 0x1p-23 : 0;
  return let(type, shape, afterCast(bounds, type),
             shape.size() == 2 ? fmt::format("{}sum({})", direction, term.text)
                               : fmt::format("sum({}, {})", term.text, axis));
}

Term Writer::reduction(const Want &want) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < want.shape.size(); ++axis)
    if (want.shape[axis] == 1)
      axes.push_back(axis);
  size_t axis = choose.oneOf(axes);
  Want operand = want.as(arithmeticType(want.type));
  operand.leaning = choose.chance(40) ? Leaning::Product : Leaning::None;
  int64_t innermost = scope.indices.back().length, others = elementsOf(want.shape);
  operand.shape[axis] = innermost > 0 && innermost * others <= largestTile && choose.chance(60)
                            ? innermost
                            : extent(others);
  return reduce(term(operand), axis, operand.toleratesError);
}

/// A tile combined with a reduction of itself.
Term Writer::centred(const Want &want) {
  Want operand = want.as(arithmeticType(want.type));
  Term whole = term(operand);
  size_t axis = want.shape.size() - choose.between(1, std::ssize(want.shape));
  Term reduced = cast(reduce(whole, axis, operand.toleratesError), whole.type);
  return combine(choose.oneOf({'-', '+', '*'}), whole, reduced, operand.toleratesError);
}

Term Writer::runningSum(const Want &want) {
  Type type = factsOf(want.type).isFloat ? RADDLE_F32 : RADDLE_I64;
  size_t axis = choose.between(0, std::ssize(want.shape) - 1);
  auto count = static_cast<double>(want.shape[axis]);
  Term operand = tame(term({type, want.shape}), stepsOf(RADDLE_F32) / count);
  return let(type, want.shape, times(count, operand.bounds),
             fmt::format("cumsum({}, {})", operand.text, axis));
}

Term Writer::permuted(const Want &want) {
  std::vector<size_t> order(want.shape.size());
  std::iota(order.begin(), order.end(), 0);
  for (int64_t steps = order.size() == 2 ? 1 : choose.between(1, 5); steps > 0; --steps)
    std::ranges::next_permutation(order);
  Shape shape(order.size());
  for (size_t axis = 0; axis < order.size(); ++axis)
    shape[order[axis]] = want.shape[axis];
  Want operand = want.with(shape);
  operand.leaning = choose.chance(50) ? Leaning::Product : Leaning::None;
  Term source = term(operand);
  return let(want.type, want.shape, source.bounds,
             order.size() == 2
                 ? source.text + ".T"
                 : fmt::format("permute({}, {})", source.text, fmt::join(order, ", ")));
}

Term Writer::reshaped(const Want &want) {
  Shape shape{elementsOf(want.shape)};
  for (size_t cuts = std::array{1, 0, 2}[choose.weighted({65, 10, 25})]; cuts > 0; --cuts) {
    Shape divisors;
    for (int64_t divisor = 1; divisor <= 256; ++divisor)
      if (shape.front() % divisor == 0 && shape.front() / divisor <= 256 * int64_t(cuts * cuts))
        divisors.push_back(divisor);
    int64_t divisor = divisors.empty() ? 1 : choose.oneOf(divisors);
    shape.front() /= divisor;
    shape.insert(shape.begin() + 1, divisor);
  }
  Term source = term(want.with(shape));
  return let(want.type, want.shape, source.bounds,
             fmt::format("reshape({}, {})", source.text, fmt::join(want.shape, ", ")));
}

Term Writer::sliced(const Want &want) {
  Shape shape = want.shape;
  std::vector<std::string> indices(shape.size(), ":");
  int64_t axis = std::ssize(shape) - choose.between(1, std::ssize(shape)), length = shape[axis];
  bool mayDouble = 2 * elementsOf(shape) <= largestTile;
  if (length == 1 && shape.size() > 1) {
    shape.erase(shape.begin() + axis);
    indices[axis] = "None";
  } else if (mayDouble && shape.size() < 3 && choose.chance(15)) {
    shape.insert(shape.begin() + axis, 2);
    indices.insert(indices.begin() + axis, choose.oneOf({"0", "1"}));
  } else if (mayDouble && choose.chance(30)) {
    shape[axis] *= 2;
    indices[axis] = choose.oneOf({"0::2", "1::2"});
  } else {
    int64_t extra =
        mayDouble && !choose.chance(40) ? length : choose.between(1, std::min<int64_t>(length, 8));
    int64_t start = choose.oneOf({int64_t{0}, extra, extra / 2});
    shape[axis] += extra;
    indices[axis] = fmt::format("{}:{}", start, start + length);
  }
  Term source = term(want.with(shape));
  return let(want.type, want.shape, source.bounds,
             fmt::format("{}[{}]", source.text, fmt::join(indices, ", ")));
}

Term Writer::joined(const Want &want) {
  int64_t axis = std::ssize(want.shape) - choose.between(1, std::ssize(want.shape));
  while (want.shape[axis] == 1)
    axis = (axis + 1) % std::ssize(want.shape);
  int64_t length = want.shape[axis];
  bool interleaves = axis + 1 == std::ssize(want.shape) && length % 2 == 0 && choose.chance(40);
  Shape first = want.shape, second = want.shape;
  first[axis] = interleaves || !choose.chance(40) ? length / 2 : choose.between(1, length - 1);
  second[axis] -= first[axis];
  Term left = term(want.with(first)), right = term(want.with(second));
  return let(want.type, want.shape, left.bounds | right.bounds,
             interleaves ? fmt::format("interleave({}, {})", left.text, right.text)
                         : fmt::format("concat({}, {}, {})", left.text, right.text, axis));
}

} // namespace raddle::test
