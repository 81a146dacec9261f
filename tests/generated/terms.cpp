// The choice of a term's form, and the forms that work element by element.
#include "tests/generated/writer.h"

#include <ranges>

namespace raddle::test {

Term Writer::term(const Want &want) {
  return choose.part("term", [&] {
    size_t rank = want.shape.size();
    bool isBool = want.type == RADDLE_BOOL, isInteger = !isBool && !factsOf(want.type).isFloat;
    // The weights of forms with operands fall with depth, and end with the budget.
    int inner = termsLeft-- > 0 ? std::max(6 - depth, 0) : 0;
    int number = isBool ? 0 : inner, tile = rank > 0 ? inner : 0;
    int dots = rank == 2 && !isBool && dotsLeft > 0 && termsLeft > -8;
    auto leans = [&](Leaning leaning, int weight) { return want.leaning == leaning ? weight : 0; };
    bool hasUnitAxis = std::ranges::count(want.shape, 1) > 0;
    int isSmall = elementsOf(want.shape) <= 4096; // Some forms take many registers for an element.
    const std::pair<Term (Writer::*)(const Want &), int> forms[] = {
        {&Writer::load, 60 + leans(Leaning::Load, 330)},
        {&Writer::uniform, rank > 0 ? 6 : 40},
        {&Writer::reused, namesOfShape(want.shape).empty() ? 0 : 45},
        {&Writer::indices, isBool      ? 0
                           : isInteger ? 70
                                       : 10},
        {&Writer::comparison, isBool && termsLeft > -20 ? 160 : 0},
        {&Writer::logic, isBool ? 14 * inner : 0},
        {&Writer::converted, 4 * inner},
        {&Writer::arithmetic, 14 * number},
        {&Writer::quotient, odd((isInteger ? 8 : 1) * number)},
        {&Writer::selection, 6 * number},
        {&Writer::function, want.toleratesError ? 60 * inner : 0},
        {&Writer::reduction, hasUnitAxis ? 45 * number : 0},
        {&Writer::centred, rank > 0 ? 4 * number : 0},
        {&Writer::runningSum, rank > 0 ? odd(number) : 0},
        {&Writer::permuted, rank > 1 ? 4 * tile : 0},
        {&Writer::reshaped, odd(3 * tile)},
        {&Writer::sliced, odd(4 * tile)},
        {&Writer::joined, elementsOf(want.shape) > 1 ? odd(4 * tile) : 0},
        {&Writer::throughMemory, scope.indices.size() + rank < 7 ? odd(2 * inner) : 0},
        {&Writer::folded, nesting < 3 ? inner * (3 + leans(Leaning::Loop, 35)) : 0},
        {&Writer::product, dots * (12 * inner + leans(Leaning::Product, 550))},
        {&Writer::scaledProduct, dots * (inner + leans(Leaning::Product, 35))},
        {&Writer::softmax,
         want.toleratesError && nesting < 2 ? dots * inner * (isStreaming ? 300 : 40) : 0},
        {&Writer::picked, rank == 2 ? 6 + leans(Leaning::Load, 60) : 0},
        {&Writer::updated, mayUpdate(want) ? inner : 0},
        {&Writer::running,
         rank == 2 && nesting < 3 ? number * (hasUnitAxis ? 20 : 3 + leans(Leaning::Loop, 8)) : 0},
        {&Writer::scores, dots * leans(Leaning::Product, isStreaming ? 600 : 60)},
        {&Writer::streamed,
         nesting < 2 ? dots * (inner + leans(Leaning::Loop, isStreaming ? 4000 : 40)) : 0},
        {&Writer::called, nesting < 3 ? 3 * inner : 0},
        {&Writer::queried, rank > 0           ? odd(2 * inner)
                           : readable.empty() ? 0
                                              : 15},
        {&Writer::optional, rank > 0 ? 0 : 8},
        {&Writer::bitwise, (isInteger ? 12 : 2) * number},
        {&Writer::hashed, (isInteger ? 4 : 1) * number},
        {&Writer::reinterpreted, 2 * number},
        {&Writer::drawn, isSmall * 2 * number},
        {&Writer::rounded, 3 * number},
        {&Writer::ranked, rank > 0 ? isSmall * (hasUnitAxis ? 30 : 2) * number : 0},
        {&Writer::scanned, rank > 0 ? isSmall * 2 * number : 0},
        {&Writer::element, rank > 0 ? 0 : 5 * inner},
        {&Writer::fetched,
         !draft.isInvariant && scope.indices.size() + rank < 7 ? isSmall * 2 * number : 0}};
    std::vector<int> weights;
    std::ranges::copy(std::views::values(forms), std::back_inserter(weights));
    auto form = forms[choose.weighted(weights)].first;
    ++depth;
    Term result = (this->*form)(want);
    --depth;
    return cast(result, want.type);
  });
}

/// A term that broadcasts to the wanted shape.
Term Writer::broadcastable(const Want &want) {
  Shape shape = want.shape;
  if (size_t form = choose.weighted({45, shape.empty() ? 0 : 40, 15}); form == 1)
    shape[shape.size() - choose.between(1, std::ssize(shape))] = 1;
  else if (form == 2)
    shape.clear();
  return term(want.with(shape));
}

Term Writer::let(Type type, Shape shape, Bounds bounds, const std::string &expression) {
  Term named{draft.fresh("t"), type, std::move(shape), bounds};
  draft.line(fmt::format("let {} = {}", named.text, expression));
  if (bounds.error == 0)
    scope.names.push_back(named);
  return named;
}

Term Writer::cast(Term term, Type type) {
  if (term.type == type)
    return term;
  if (type == RADDLE_E8M0) {
    term.text = fmt::format("max(abs(i32({})), 1)", term.text);
    term.bounds = afterCast(term.bounds, RADDLE_I32);
  } else if (type == RADDLE_U32 && !factsOf(term.type).isFloat && !isUnsigned(term.type)) {
    term.text = fmt::format("abs({})", term.text); // A negative one would wrap past the bounds.
  } else if (term.bounds.magnitude > factsOf(type).largest &&
             (type == RADDLE_F16 || type == RADDLE_I64)) {
    term = tame(term, factsOf(type).largest);
  }
  return {fmt::format("{}({})", type, term.text), type, term.shape, afterCast(term.bounds, type)};
}

/// The term made an integer within `limit`, or within 1 if that is less. The bounds are for the
/// worst case, so clamping seldom hides anything.
Term Writer::tame(Term term, double limit) {
  limit = std::exp2(std::floor(std::log2(std::max(limit, 1.0))));
  if (term.bounds.grain == 1 && term.bounds.magnitude <= limit)
    return term;
  Type type = term.type;
  if (term.bounds.grain < 1 || arithmeticType(type) != type)
    term = cast(term, RADDLE_I32);
  if (term.bounds.magnitude > limit) {
    // Far beyond the limit a clamp would leave only the sign.
    bool wraps = limit < 8 && term.bounds.magnitude > 16 * limit;
    Term operand = wraps ? cast(term, RADDLE_I32) : term;
    term = let(
        wraps || operand.type == RADDLE_I32 ? RADDLE_I64 : term.type, term.shape, {limit},
        wraps ? fmt::format("{} % {} - {}", operand.text, 2 * limit + 1, limit)
              : fmt::format("min(max({0}, -{1}), {1})", operand.text, static_cast<int64_t>(limit)));
  }
  return cast(term, type);
}

/// How many grains a sum of this type may reach, and be exact in any order. Tensor cores keep fewer
/// digits than f32 has.
double Writer::stepsOf(Type type) const {
  return type != RADDLE_F32 ? factsOf(type).steps : hasShortSums ? 0x1p13 : 0x1p22;
}

Type Writer::anyType() {
  return choose.oneOf({RADDLE_F32,  RADDLE_BF16, RADDLE_BF16, RADDLE_BF16, RADDLE_F16,
                       RADDLE_F16,  RADDLE_TF32, RADDLE_I32,  RADDLE_I32,  RADDLE_I64,
                       RADDLE_BOOL, RADDLE_I8,   RADDLE_U8,   RADDLE_E4M3, RADDLE_E5M2,
                       RADDLE_E2M1, RADDLE_E8M0, RADDLE_U32,  RADDLE_I4,   RADDLE_U4});
}

/// The type itself if it is roomy enough to compute in, and doesn't wrap.
Type Writer::arithmeticType(Type wanted) {
  if (wanted == RADDLE_U32)
    return RADDLE_I64;
  return factsOf(wanted).steps >= 256 ? wanted : factsOf(wanted).isFloat ? RADDLE_F32 : RADDLE_I32;
}

std::vector<Term> Writer::namesOfShape(const Shape &shape) const {
  std::vector<Term> names;
  for (const Term &name : std::views::reverse(scope.names))
    if (name.shape == shape)
      names.push_back(name);
  for (auto [term, capacity, declaredTrips, reduction] : scope.variables) {
    // In a loop, assignments that are yet to be written may have run.
    term.bounds.magnitude = trips() > declaredTrips ? capacity : term.bounds.magnitude;
    if (term.shape == shape)
      names.insert(names.end(), 2, term);
  }
  return names;
}

Term Writer::reused(const Want &want) {
  Term name = choose.oneOf(namesOfShape(want.shape));
  return name.text.starts_with('v') ? let(name.type, name.shape, name.bounds, name.text) : name;
}

Term Writer::uniform(const Want &want) {
  int64_t number = choose.oneOf({0, 0, 0, 1, 2, -1, -3});
  std::string text = choose.chance(15) ? constant(number) : std::to_string(number);
  Term scalar{fmt::format("i64({})", text), RADDLE_I64, {}, {std::max(std::abs(number), 1L) * 1.0}};
  if (choose.chance(want.shape.empty() ? 50 : 10)) {
    scalar.type = choose.oneOf({RADDLE_I32, RADDLE_I64, RADDLE_F32, RADDLE_BF16, RADDLE_F16});
    scalar.text = draft.scalarArgument(scalar.type, static_cast<double>(number));
  } else if (number == 0 && !want.shape.empty() && want.type != RADDLE_E8M0) {
    return {fmt::format("zeros<{}>({})", want.type, fmt::join(want.shape, ", ")),
            want.type,
            want.shape,
            {1}};
  }
  scalar = cast(scalar, want.type);
  if (want.shape.empty())
    return scalar;
  return {fmt::format("full<{}>({}, {})", want.type, fmt::join(want.shape, ", "), scalar.text),
          want.type, want.shape, scalar.bounds};
}

Term Writer::converted(const Want &want) { return term(want.as(anyType())); }

/// `left + right`, `-` or `*`, for operands of one type.
Term Writer::combine(char sign, Term left, Term right, bool toleratesError) {
  // Narrow floats compute in f32 and round at each step, and integers compute in i64.
  Type type = factsOf(left.type).isFloat ? left.type : RADDLE_I64;
  double steps = stepsOf(factsOf(type).steps < 256 ? RADDLE_F32 : type);
  auto bounds = [&] {
    return sign == '*' ? left.bounds * right.bounds : left.bounds + right.bounds;
  };
  bool isInexact = toleratesError && bounds().error > 0;
  if (isInexact) {
    // The tolerance grows with the magnitude.
    for (Term *operand : {&left, &right})
      *operand = operand->bounds.error > 0 ? *operand : tame(*operand, 64);
  } else if (bounds().steps() > steps) {
    right = tame(right, sign == '*' ? std::sqrt(steps) : steps / 2);
    left = tame(left, sign == '*' ? steps / right.bounds.magnitude : steps / 2);
  }
  Bounds result = afterCast(bounds(), type);
  result.error += isInexact ? result.magnitude * 0x1p-22 : 0;
  Shape shape = elementsOf(right.shape) > elementsOf(left.shape) || left.shape.empty() ? right.shape
                                                                                       : left.shape;
  return let(type, shape, result, fmt::format("{} {} {}", left.text, sign, right.text));
}

Term Writer::arithmetic(const Want &want) {
  bool isNarrow = want.type != RADDLE_E8M0 && want.type != RADDLE_U32 && choose.chance(20);
  Want operands = want.as(isNarrow ? want.type : arithmeticType(want.type));
  Type type = factsOf(operands.type).isFloat ? operands.type : RADDLE_I64;
  size_t form = choose.weighted({30, 14, 24, 12, 8, 12});
  Term left = term(operands);
  if (form == 4) {
    return let(type, want.shape, left.bounds,
               fmt::format("{}({})", choose.oneOf({"-", "abs"}), left.text));
  }
  if (form == 5) {
    // Large factors cross the edge of 32 bits, and fractions make casts round.
    double factor = type == RADDLE_I64     ? choose.oneOf({3.0, -7.0, 65537.0, 1000000007.0})
                    : stepsOf(type) >= 256 ? choose.oneOf({2.0, -3.0, 0.5, 0.375, 37.0})
                                           : 2.0;
    Bounds bounds{std::abs(factor), factor == std::floor(factor) ? 1 : 0.125};
    return combine('*', left,
                   {fmt::format("{}({})", type == RADDLE_I64 ? type : left.type, factor),
                    left.type,
                    {},
                    bounds},
                   operands.toleratesError);
  }
  Term right = broadcastable(operands);
  if (choose.chance(30))
    std::swap(left, right);
  if (form == 3)
    return let(type, want.shape, left.bounds | right.bounds,
               fmt::format("{}({}, {})", choose.oneOf({"max", "min"}), left.text, right.text));
  return combine("+-*"[form], left, right, operands.toleratesError);
}

Term Writer::quotient(const Want &want) {
  Want operands{choose.oneOf({RADDLE_I32, RADDLE_I64}), want.shape};
  Term dividend = term(operands);
  Term divisor = choose.chance(40)
                     ? broadcastable(operands)
                     : Term{.text = choose.oneOf({"2", "3", "7", "64", "-5"}), .bounds = {64}};
  // The last shows a float division that isn't rounded correctly.
  constexpr std::array patterns{"{} % {}", "i64({} / {})", "cdiv({}, {})",
                                "i64(f32({}) / f32(max(abs({}), 1)))"};
  size_t form = choose.between(0, 3);
  if (form == 3)
    dividend = tame(dividend, stepsOf(RADDLE_F32));
  return let(RADDLE_I64, want.shape, form == 0 ? divisor.bounds : dividend.bounds,
             fmt::format(fmt::runtime(patterns[form]), dividend.text, divisor.text));
}

Term Writer::selection(const Want &want) {
  Term first = term(want);
  Term second = choose.chance(50) ? broadcastable(want)
                                  : choose.part("term", [&] { return uniform(want.with({})); });
  Term condition = choose.chance(35) ? broadcastable({RADDLE_BOOL, want.shape})
                                     : term({RADDLE_BOOL, want.shape});
  bool isTernary = condition.shape.empty() && second.shape == first.shape;
  if (size_t form = choose.weighted({65, 25, want.type == RADDLE_F32 ? 10 : 0}); form == 1)
    std::swap(first, second);
  else if (form == 2) // What isn't chosen is infinite or NaN.
    first.text = fmt::format("{} / f32({})", first.text, condition.text);
  return let(want.type, want.shape, first.bounds | second.bounds,
             fmt::format(fmt::runtime(isTernary ? "{} ? {} : {}" : "where({}, {}, {})"),
                         condition.text, first.text, second.text));
}

Term Writer::comparison(const Want &want) {
  Term left, right;
  if (choose.chance(35)) {
    Want operands{arithmeticType(anyType()), want.shape};
    left = term(operands);
    right = broadcastable(operands);
  } else if (want.shape.size() == 2 && choose.chance(50)) {
    left = indices({RADDLE_I64, {want.shape[0], 1}});
    right = indices({RADDLE_I64, {1, want.shape[1]}});
    right.text += " + " + offset().text;
  } else {
    left = indices(want);
    right = choose.chance(40) ? indices(want.with({})) : offset();
    if (choose.chance(20))
      left.text += fmt::format(" % {}", choose.between(2, 5));
  }
  return let(RADDLE_BOOL, want.shape, {1},
             fmt::format("{} {} {}", left.text, choose.oneOf({"<", "<=", ">", ">=", "!=", "=="}),
                         right.text));
}

Term Writer::logic(const Want &want) {
  Term left = term(want);
  if (choose.chance(20))
    return let(RADDLE_BOOL, want.shape, {1}, (choose.chance(25) ? "~" : "!") + left.text);
  Term right = broadcastable(want);
  return let(RADDLE_BOOL, want.shape, {1},
             fmt::format("{} {} {}", left.text,
                         choose.oneOf({"&&", "&&", "&&", "||", "!=", "&", "|", "^"}), right.text));
}

/// A fraction made whole, or a small power, which are both exact.
Term Writer::rounded(const Want &want) {
  Type type = arithmeticType(want.type);
  if (choose.chance(25)) {
    Term base = tame(term({type, want.shape}), 4);
    return let(factsOf(type).isFloat ? type : RADDLE_I64, want.shape, {256},
               fmt::format("pow({}, {})", base.text, choose.between(2, 4)));
  }
  type = factsOf(type).isFloat ? type : RADDLE_F32;
  Term whole = tame(term({type, want.shape, want.leaning}), stepsOf(type) / 4);
  const char *function = choose.oneOf({"floor", "ceil", "round"});
  return let(
      type, want.shape, whole.bounds,
      fmt::format("{}({} {})", function, whole.text, choose.oneOf({"* 0.5", "* 0.375", "/ 3"})));
}

/// A function that the hardware approximates, within the errors of docs/accuracy.md.
Term Writer::function(const Want &want) {
  struct Function {
    const char *pattern; ///< Of an integer within 8.
    double magnitude;
    double error;
  };
  auto [pattern, magnitude, error] = choose.oneOf<Function>({
      {"exp({} * 0.25)", 8, 0x1p-17},
      {"exp2({} * 0.25 - 1)", 2, 0x1p-19},
      {"log(abs({}) + 0.5)", 4, 0x1p-19},
      {"log2(abs({}) + 1)", 4, 0x1p-19},
      {"log1p(abs({}) * 0.25)", 2, 0x1p-19},
      {"expm1({} * 0.25)", 8, 0x1p-17},
      {"pow(abs({}) + 0.5, 0.75)", 8, 0x1p-16},
      {"pow(1.5, {} * 0.25)", 4, 0x1p-17},
      {"sqrt(abs({}))", 4, 0x1p-20},
      {"rsqrt(abs({}) + 1)", 1, 0x1p-21},
      {"3 / ({} + 0.5)", 8, 0x1p-18},
      {"tanh({} * 0.25)", 1, 0x1p-10},
      {"sigmoid({})", 1, 0x1p-18},
      {"erf({} * 0.25)", 1, 0x1p-18},
      {"sin({})", 1, 0x1p-18},
      {"cos({} * 3)", 1, 0x1p-18},
  });
  Type type = choose.oneOf({RADDLE_F32, RADDLE_F32, RADDLE_F32, RADDLE_F16, RADDLE_BF16});
  Term operand = tame(term({type, want.shape, Leaning::Product}), 8);
  Bounds bounds{magnitude, factsOf(type).finest, error + 2 * magnitude / factsOf(type).steps};
  return let(type, want.shape, bounds, fmt::format(fmt::runtime(pattern), operand.text));
}

} // namespace raddle::test
