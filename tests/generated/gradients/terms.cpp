// The choice of a form, and the forms that work by element.
#include "tests/generated/gradients/writer.h"

namespace raddle::test::smooth {
namespace {

/// Whether what is known at the positions of `have` is enough for `want`.
bool serves(const Index &have, const Index &want) {
  return have.name == want.name && have.length == want.length &&
         (!have.live || (want.live && want.live <= have.live));
}

} // namespace

std::string Writer::let(const Axes &axes, const std::string &expression) {
  std::string name = draft.fresh("t");
  draft.line(fmt::format("let {} = {}", name, expression));
  scope.names.push_back({name, axes});
  return name;
}

std::vector<std::string> Writer::namesFor(const Axes &axes) const {
  std::vector<std::string> found;
  for (const Name &name : scope.names)
    if (std::ranges::equal(name.axes, axes, serves))
      found.insert(found.begin(), name.text);
  return found;
}

std::string Writer::term(const Axes &axes) {
  return choose.part("term", [&] {
    std::vector<std::string> names = namesFor(axes);
    std::optional<size_t> fixedAxis = choose.part("axis", [&] { return fixedAxisOf(axes); });
    int grows = termsLeft-- > 0 && depth < 7 ? 1 : 0;
    int loops = trips() < 24 && outer.size() < 3 ? grows : 0, moves = fixedAxis ? grows : 0;
    int isMatrix = axes.size() == 2 ? 1 : 0;
    bool hasEarlier = std::ranges::any_of(readable, [&](const DraftTensor *tensor) {
      return !tensor->access.empty() && !read.contains(tensor);
    });
    int streams = isOrdinary && outer.empty() ? 5 : 1;
    const std::pair<int, std::function<std::string()>> forms[] = {
        {isOrdinary && !outer.empty() ? 50 : 10, [&] { return load(axes); }},
        {hasEarlier ? 50 : 4, [&] { return loadAgain(axes); }},
        {names.empty() || read.empty() ? 0 : 8, [&] { return choose.oneOf(names); }},
        {odd(6) * grows, [&] { return loadSingular(axes); }},
        {20 * grows, [&] { return function(axes); }},
        {24 * grows, [&] { return combined(axes, term(axes)); }},
        {10 * grows, [&] { return masked(axes); }},
        {3 * grows, [&] { return declared(axes); }},
        {odd(6) * grows, [&] { return branched(axes); }},
        {12 * grows * isMatrix, [&] { return product(axes); }},
        {isNarrow ? 2 * grows * isMatrix : 0, [&] { return scaledProduct(axes); }},
        {odd(8) * grows, [&] { return reduction(axes); }},
        {4 * moves, [&] { return normalized(axes, *fixedAxis); }},
        {odd(6) * moves, [&] { return scanned(axes, *fixedAxis); }},
        {odd(10) * moves, [&] { return moved(axes, *fixedAxis); }},
        {(isMatrix && axes[1].isUnit() ? 10 * streams : 10) * loops, [&] { return folded(axes); }},
        {8 * streams * loops * isMatrix, [&] { return streamed(axes); }},
        {9 * streams * loops * isMatrix, [&] { return onlineSoftmax(axes); }},
        {9 * loops, [&] { return recurrence(axes); }}};
    std::vector<int> weights;
    for (const auto &[weight, make] : forms)
      weights.push_back(weight);
    ++depth;
    std::string expression = forms[choose.weighted(weights)].second();
    --depth;
    return let(axes, expression);
  });
}

std::string Writer::broadcastable(const Axes &axes) {
  if (axes.empty() || !choose.chance(45))
    return term(axes);
  if (choose.chance(15))
    return term({});
  return term(with(axes, axes.size() - choose.between(1, std::ssize(axes)), whole(1)));
}

std::string Writer::number() {
  double value = choose.oneOf({0.5, 1.25, 0.75, 1.5});
  return choose.chance(40) ? draft.scalarArgument(RADDLE_F32, value) : fmt::format("{}", value);
}

/// Each keeps its argument within the function's domain, and its result near 1.
std::string Writer::function(const Axes &axes) {
  std::string pattern = choose.oneOf({"{0} * {1}",
                                      "-{0}",
                                      "{0} / {1}",
                                      "{1} - {0}",
                                      "{0} * {0} * 0.5",
                                      "exp(sin({0}))",
                                      "exp(-{0} * {0})",
                                      "exp2(min({0}, 2))",
                                      "expm1(cos({0}))",
                                      "log({0} * {0} + {1})",
                                      "log2(abs({0}) + {1})",
                                      "log1p({0} * {0})",
                                      "sqrt({0} * {0} + {1})",
                                      "rsqrt({0} * {0} + {1})",
                                      "tanh({0})",
                                      "{0} * sigmoid({0} * {1})",
                                      "1 / (1 + exp(-{0}))",
                                      "erf({0})",
                                      "sin({0} * {1})",
                                      "cos({0})",
                                      "abs({0})",
                                      "max({0}, 0)",
                                      "min(max({0}, -1), {1})",
                                      "pow(sin({0}), 3)",
                                      "pow({1}, tanh({0}))",
                                      "{0} - floor({0} * 0.5)",
                                      "{0} * 0.5 * ceil({0} + 0.3)",
                                      "{0} + round({0} + 0.2) - f32(i32({0}))",
                                      "where({0} > 0.25, log({0}), {0})",
                                      "where({0} < 0.25, {1}, sqrt({0}))",
                                      "f32({2}({0}))"});
  std::string operand = term(axes);
  return fmt::format(fmt::runtime(pattern), operand,
                     pattern.find("{1}") != pattern.npos ? number() : "", isNarrow ? "T" : "f32");
}

std::string Writer::combined(const Axes &axes, const std::string &first) {
  std::string pattern = choose.oneOf(
      {"{0} * {1}", "{0} + {1}", "{1} - {0}", "{1} * {0}", "{0} - {1}", "{0} * sigmoid({1}) + {1}",
       "{0} / ({1} * {1} + 1)", "{1} / (cos({0}) + 2)", "max({0}, {1})", "min({1}, {0})",
       "where({0} > {1}, {0} * 0.5, {0} * {1})", "pow(sin({0}) + 1.5, tanh({1}))"});
  return fmt::format(fmt::runtime(pattern), first, broadcastable(axes));
}

std::string Writer::masked(const Axes &axes) {
  if (axes.empty())
    return branched(axes);
  auto axis = static_cast<size_t>(choose.between(0, std::ssize(axes) - 1));
  Index index = axes[axis];
  std::string own = positions(axes, axis), other = positions(axes, (axis + 1) % axes.size()), test;
  switch (choose.weighted({30, index.window.empty() ? 25 : 0, 20, 10, 15})) {
  case 0:
    index.live = index.live.value_or(index.extent.size);
    test = fmt::format("{} < {}", own, index.limit);
    break;
  case 1: {
    int64_t count = (index.extent.size * choose.between(2, 3) + 2) / 4;
    index.live = std::min(index.live.value_or(count), count);
    test =
        fmt::format("{} < {}", own, draft.scalarArgument(RADDLE_I32, static_cast<double>(count)));
    break;
  }
  case 2:
    test = fmt::format("{} {} {}", own, choose.oneOf({"<=", ">", "!= 1 +", ">= 1 +"}), other);
    break;
  case 3:
    test = fmt::format("{} % 3 != 1 || {} == 0", own, other);
    break;
  default:
    test = fmt::format("random(7, {} * 100 + {}) > 0.3", own, other);
  }
  std::string shown = term(with(axes, axis, index));
  std::string hidden = choose.chance(35) ? broadcastable(axes) : "0";
  return choose.chance(20) ? fmt::format("where(!({}), {}, {})", test, hidden, shown)
                           : fmt::format("where({}, {}, {})", test, shown, hidden);
}

/// The clause is right, and the body would be refused without it.
std::string Writer::declared(const Axes &axes) {
  struct Form {
    const char *body, *clause;
  };
  constexpr Form forms[] = {
      {"return opaque(sin(a) * b)", "(d) { return d * cos(a) * b, d * sin(a) }"},
      {"return opaque(a * b), a + b", "(d, e) { return d * b + e, d * a + e }"},
      {"return opaque(a - b * rowsum(a) * 0.25)",
       "(d) { return d - rowsum(d * b) * 0.25, -d * rowsum(a) * 0.25 }"}};
  size_t form = choose.weighted({60, 20, axes.size() == 2 && !axes[1].isAuto ? 20 : 0});
  std::string name = draft.fresh("f");
  if (name == "f1")
    draft.definitions.emplace_back("fn opaque(x) { return bitcast<f32>(bitcast<u32>(x)) }");
  draft.definitions.push_back(
      fmt::format("fn {}(a, b) {{ {} }} gradient{}", name, forms[form].body, forms[form].clause));
  std::string first = term(form == 2 ? mixedAlong(axes, 1) : axes);
  std::string call =
      fmt::format("{}({}, {})", name, first, term(form == 2 ? mixedAlong(axes, 1) : axes));
  if (form != 1)
    return call;
  std::string pair = draft.fresh("t");
  draft.line(fmt::format("let {} = {}", pair, call));
  return fmt::format(fmt::runtime(choose.oneOf({"{0}[0] - {0}[1]", "{0}[0]", "{0}[1]"})), pair);
}

std::string Writer::condition() {
  return choose.part("condition", [&]() -> std::string {
    std::vector<std::string> counts;
    for (const Index &index : scope.indices)
      if (!index.isAuto)
        counts.insert(counts.begin(), index.length ? index.name + ".index" : index.name);
    switch (choose.weighted({counts.empty() ? 0 : 55, 30, 15})) {
    case 0: {
      std::string count = choose.oneOf(counts);
      return count + choose.oneOf({" % 2 == 0", " > 0", " == 1", " < 2"});
    }
    case 1:
      return term({}) + " > -0.3";
    default:
      return fmt::format("any({} > 1.2)", term({whole(3)}));
    }
  });
}

std::string Writer::branched(const Axes &axes) {
  std::string test = condition(), first = term(axes);
  if (choose.chance(20))
    return fmt::format("{} ? {} : {}", test, first, term(axes));
  std::string name = variable(axes, first);
  auto assign = [&] {
    draft.line(fmt::format("{} = {}", name, choose.chance(40) ? term(axes) : combined(axes, name)));
  };
  nested("if " + test, assign);
  if (choose.chance(50))
    nested("} else", assign);
  draft.line("}");
  return name;
}

} // namespace raddle::test::smooth
