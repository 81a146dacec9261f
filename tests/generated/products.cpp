// Dots, and the softmax that is spread over a loop of them.
#include "tests/generated/writer.h"

#include <ranges>

namespace raddle::test {
namespace {

bool isFp8(Type type) { return type == RADDLE_E4M3 || type == RADDLE_E5M2; }

} // namespace

Type Writer::factorType() {
  if (hasShortSums)
    return RADDLE_E4M3;
  if (isStreaming && !choose.chance(isWide ? 15 : 50))
    return RADDLE_BF16;
  return std::array{RADDLE_BF16, RADDLE_F16, RADDLE_E4M3, RADDLE_E5M2,
                    RADDLE_TF32, RADDLE_F32, RADDLE_E2M1}[choose.weighted(
      {48, 20, 14, 4, 8, 4, 2})];
}

Type Writer::integerFactorType() {
  return std::array{RADDLE_I8, RADDLE_U8, RADDLE_I4, RADDLE_U4}[choose.weighted({60, 24, 8, 8})];
}

Type Writer::anyFactorType() {
  return choose.chance(hasShortSums ? 0 : 10) ? integerFactorType() : factorType();
}

/// A type that this one may be multiplied by.
Type Writer::partnerOf(Type type) {
  if (!factsOf(type).isFloat)
    return choose.chance(35) ? integerFactorType() : type;
  return isFp8(type) && choose.chance(20) ? RADDLE_E5M2 : type;
}

Term Writer::factor(Type type, Shape shape) {
  return term({type, std::move(shape), choose.chance(22) ? Leaning::Product : Leaning::Load});
}

/// Tames the factors, to keep their product exact, and within `limit` where they can.
Term Writer::multiply(Term left, Term right, double limit) {
  auto length = static_cast<double>(left.shape[1]);
  // Hopper sums FP8 in a short accumulator, even where that is promoted.
  double steps = std::min(isFp8(left.type) ? 0x1p13 : stepsOf(RADDLE_F32), limit) / length;
  if ((left.bounds * right.bounds).steps() > steps) {
    right = tame(right, std::sqrt(steps));
    left = tame(left, steps / right.bounds.magnitude);
  }
  return let(factsOf(left.type).isFloat ? RADDLE_F32 : RADDLE_I32, {left.shape[0], right.shape[1]},
             times(length, left.bounds * right.bounds),
             fmt::format("dot({}, {}{})", left.text, right.text,
                         hasShortSums && choose.chance(70) ? ", fast = true" : ""));
}

Term Writer::product(const Want &want) {
  --dotsLeft;
  Type type = anyFactorType();
  int64_t widest = std::ranges::max(want.shape);
  int64_t length = choose.part("length", [&] {
    for (const Index &index : std::views::reverse(scope.indices))
      if (index.length > 0 && index.length * widest <= 2 * largestTile &&
          !choose.chance(index.isParallel ? 85 : 20))
        return index.length;
    return extent(widest);
  });
  Term left = factor(type, {want.shape[0], length});
  Term right = factor(partnerOf(type), {length, want.shape[1]});
  return multiply(left, right, stepsOf(RADDLE_F32));
}

Term Writer::scaledProduct(const Want &want) {
  --dotsLeft;
  Type scale = choose.chance(30) ? RADDLE_E4M3 : RADDLE_E8M0;
  int64_t group = scale == RADDLE_E4M3 ? 16 : 32, length = scope.indices.back().length;
  if (length == 0 || length % group != 0)
    length = group * choose.oneOf({1, 2, 3, 4, 4});
  auto anyScalable = [&] {
    return choose.oneOf({RADDLE_E4M3, RADDLE_E2M1, RADDLE_E2M1, RADDLE_E5M2});
  };
  Type type = anyScalable();
  double limit = hasShortSums ? 2 : 8;
  Term left = tame(factor(type, {want.shape[0], length}), limit);
  Term right =
      tame(factor(choose.chance(20) ? anyScalable() : type, {length, want.shape[1]}), limit);
  Term leftScale = tame(term({scale, {want.shape[0], length / group}, Leaning::Load}), limit);
  Term rightScale = tame(term({scale, {length / group, want.shape[1]}, Leaning::Load}), limit);
  return let(RADDLE_F32, want.shape,
             times(static_cast<double>(length),
                   left.bounds * right.bounds * leftScale.bounds * rightScale.bounds),
             fmt::format("dot_scaled({}, {}, {}, {})", left.text, leftScale.text, right.text,
                         rightScale.text));
}

/// An online softmax of any scores, times any values. The scores are integers, so the weights are
/// powers of two, which neither exp2 nor a cast disturbs. Only the order of the sums is left.
Term Writer::softmax(const Want &want) {
  --dotsLeft;
  int64_t rows = want.shape[0],
          keys = choose.part("length", [&] { return extent(std::ranges::max(want.shape)); });
  Type type = factorType();
  std::string top = draft.fresh("top"), total = draft.fresh("total"), sum = draft.fresh("sum");
  std::string scale;
  if (size_t form = choose.weighted({40, 20, 40}); form > 0)
    scale = " * " + (form == 1 ? "2" : draft.scalarArgument(RADDLE_F32, choose.oneOf({1, 2})));
  if (scale.starts_with(" * s") && choose.chance(70))
    draft.requirements.push_back(scale.substr(3) + " > 0");
  draft.line(fmt::format("var {} = full<f32>({}, 1, -inf)", top, rows));
  draft.line(fmt::format("var {} = zeros<f32>({}, 1)", total, rows));
  draft.line(fmt::format("var {} = zeros<f32>({}, {})", sum, rows, want.shape[1]));

  double largest = 0, terms = 0;
  loop(keys, [&] {
    std::string scores =
        tame(term({RADDLE_F32, {rows, keys}, Leaning::Product}), 1024).text + scale;
    if (choose.chance(60))
      scores = fmt::format("where({}, {}, -inf)", term({RADDLE_BOOL, {rows, keys}}).text, scores);
    Term values = tame(term({type, {keys, want.shape[1]}, Leaning::Load}), 4);
    largest = values.bounds.magnitude;
    terms = static_cast<double>(keys * scope.indices.back().trips);
    for (const char *line :
         {"let scores = {scores}", "let next = max({top}, rowmax(scores))",
          "let base = where(next == -inf, 0, next)", "let weights = exp2(scores - base)",
          "let fade = exp2({top} - base)", "{total} = {total} * fade + rowsum(weights)",
          "{sum} = {sum} * fade + dot({type}(weights), {values})", "{top} = next"})
      draft.line(fmt::format(fmt::runtime(line), fmt::arg("scores", scores), fmt::arg("top", top),
                             fmt::arg("total", total), fmt::arg("sum", sum), fmt::arg("type", type),
                             fmt::arg("values", values.text)));
  });
  // The short accumulator cuts each product to 13 bits after the point of the largest.
  double error = largest * (isFp8(type) ? std::min(terms, 256.0) * 0x1p-13 : (terms + 8) * 0x1p-22);
  return let(RADDLE_F32, want.shape, {2 * largest, factsOf(RADDLE_F32).finest, error},
             fmt::format("{} / max({}, 1)", sum, total));
}

} // namespace raddle::test
