// Kernels, blocks, statements and variables.
#include "tests/generated/generate.h"

#include "tests/generated/writer.h"

#include <set>

namespace raddle::test {

std::string generateKernel(Chooser &chooser) { return Writer(chooser).kernel(); }

std::string Writer::kernel() {
  size_t style = choose.weighted({32, 25, 33, 10});
  isOrdinary = style >= 1;
  isStreaming = style >= 2;
  isWide = style == 3;
  isUnaligned = choose.chance(25);
  largestTile = 4096 << choose.weighted({odd(72), isOrdinary ? 10 : 20, 8, isOrdinary ? 2 : 0});
  hasShortSums = choose.chance(isWide ? 0 : 8);
  draft.isInvariant = choose.chance(4);
  isLastBlock = false;
  choose.repeat("block", 0, choose.chance(isStreaming ? 15 : 30) ? 3 : 0, [&] { block(); });
  isLastBlock = true;
  choose.part("last block", [&] { choose.part("block", [&] { block(); }); });
  choose.part("schedule", [&] { schedule(); });
  for (DraftTensor &tensor : draft.tensors)
    if (tensor.access.empty() && choose.chance(30))
      tensor.access = "constant";
  return draft.text();
}

void Writer::schedule() {
  std::set<std::string> pinned;
  auto pin = [&](const std::string &knob, std::string_view value) {
    if (pinned.insert(knob).second)
      draft.launchWords.push_back(fmt::format("-S {}={}", knob, value));
  };
  if (choose.chance(isWide ? 90 : 0))
    pin("consumers", "2");
  // Launches this small would do neither of their own accord.
  if (choose.chance(isStreaming ? 35 : 5))
    pin("tickets", "true");
  if (choose.chance(isUnaligned ? 40 : 3))
    pin("repack", "true");
  if (choose.chance(isStreaming ? 30 : 15))
    choose.chance(70) ? pin("split", "64") : pin("split_every", choose.oneOf({"1", "2"}));
  if (choose.chance(isStreaming ? 15 : 3))
    pin("pack", choose.oneOf({"2", "4"}));
  choose.repeat("pin", 0, 3, [&] {
    std::string knob =
        choose.oneOf({"stages",     "consumers",   "cluster",       "specialize",    "overlap",
                      "pingpong",   "persistent",  "reorder",       "split_masks",   "fold_scales",
                      "defer_sums", "bulk_stores", "swap_operands", "permute_depth", "load_ahead",
                      "tickets",    "repack",      "seesaw",        "stages",        "consumers"});
    std::string value = knob == "stages" ? choose.oneOf({"1", "2", "3", "5"})
                        : knob == "consumers"
                            ? choose.oneOf({"1", "2", "3", "4", "1", "2", "3", "8"})
                        : knob == "cluster" ? choose.oneOf({"1", "2", "2", "4", "8"})
                                            : choose.oneOf({"false", "true"});
    pin(knob, value);
  });
  if (std::ranges::count(draft.tensors, "scratch", &DraftTensor::access) == 0 &&
      !pinned.contains("split_every") && choose.chance(25))
    draft.launchWords.emplace_back("workspace=none");
  // With few SMs, each CTA takes several work items.
  if (int64_t sms = choose.between(0, 2))
    draft.launchWords.push_back(fmt::format("max_sms={}", sms));
  if (int64_t seed = choose.between(0, 99))
    draft.launchWords.push_back(fmt::format("seed={}", seed));
}

void Writer::block() {
  termsLeft = static_cast<int>(choose.between(3, isLastBlock && readable.empty() ? 20 : 10));
  dotsLeft = 3;
  Shape shape;
  choose.part("shape", [&] {
    if (isWide && isLastBlock) {
      shape = {choose.oneOf({64, 64, 64, 64, 48, 40, 16}), choose.oneOf({256, 256, 128, 384, 512})};
      return;
    }
    for (size_t rank = std::array{2, 1, 3}[choose.weighted({86, odd(9), odd(12)})];
         shape.size() < rank;)
      shape.push_back(extent(std::max<int64_t>(elementsOf(shape), rank > 1 ? 16 : 1)));
  });

  std::vector<std::string> ranges;
  auto addRange = [&](int64_t length) {
    Index index{.length = length, .isParallel = true};
    ranges.push_back(range(index, std::clamp<int64_t>(10 / trips(), 1, 4)));
    scope.indices.push_back(index);
  };
  choose.repeat("batch", 0, 2, [&] { addRange(0); });
  for (int64_t length : shape)
    choose.part("axis", [&] {
      if (ranges.empty() || choose.chance(75))
        addRange(length);
    });
  nested(fmt::format("parallel {}", fmt::join(ranges, ", ")), [&] {
    nesting = 0;
    choose.part("jump", [&] {
      if (!choose.chance(5))
        return;
      jump("continue");
      scope.indices.front().coversExtent = false;
    });
    choose.repeat("statement", 1, 2, [&] { statement(shape); });
  });
  draft.line("}");
  scope = {};
  readable.insert(readable.end(), written.begin(), written.end());
  written.clear();
}

/// Leaves the brace for the caller to close.
void Writer::nested(const std::string &header, const std::function<void()> &body) {
  size_t names = scope.names.size(), variables = scope.variables.size();
  int outer = nesting++;
  draft.line(header + " {");
  body();
  nesting = outer;
  scope.names.resize(names);
  scope.variables.resize(variables);
}

void Writer::statement(const Shape &shape) {
  bool hasVariables = !scope.variables.empty(), mayNest = nesting < 3 && termsLeft > 0;
  switch (choose.weighted(
      {50, 12, mayNest ? 12 : 0, hasVariables ? 150 : 0, 8, draft.isInvariant ? 0 : 8})) {
  case 0:
    return store(shape);
  case 1:
    return addAtomically(shape);
  case 2:
    return control(shape, [&] { choose.part("statement", [&] { statement(shape); }); });
  case 3:
    return update(scope.variables.size() - choose.between(1, std::ssize(scope.variables)));
  case 4:
    return store(broadcastable({RADDLE_F32, shape}).shape);
  default:
    return fetchShared(choose.chance(25) ? Shape() : shape);
  }
}

/// A loop or a condition around `first` and some other statements.
void Writer::control(const Shape &shape, const std::function<void()> &first) {
  auto others = [&](int least) { choose.repeat("statement", least, 2, [&] { statement(shape); }); };
  auto body = [&] {
    choose.part("before", [&] { choose.chance(10) ? others(1) : void(); });
    if (choose.chance(nesting < 3 ? 22 : 0))
      choose.part("control", [&] { control(shape, first); });
    else
      first();
    choose.part("after", [&] { termsLeft > 0 ? others(0) : void(); });
  };
  int64_t widest = shape.empty() ? 1 : std::ranges::max(shape);
  switch (choose.weighted({58, odd(24), odd(32)})) {
  case 0:
    return loop(choose.part("length", [&] { return extent(widest); }), body);
  case 1:
    return loop(0, body);
  default:
    nested("if " + (choose.chance(35) ? condition() : term({RADDLE_BOOL, {}}).text), body);
    if (choose.chance(40))
      nested("} else", [&] { choose.part("else", first); });
    draft.line("}");
  }
}

void Writer::declare(const Want &want) {
  double capacity = std::min(stepsOf(want.type), 0x1p22);
  Term initial =
      tame(choose.chance(25) ? term(want) : choose.part("term", [&] { return uniform(want); }),
           capacity / 4);
  std::string name = draft.fresh("v");
  draft.line(fmt::format("var {} = {}", name, initial.text));
  initial.text = name;
  scope.variables.push_back({initial, capacity, trips()});
}

/// How often the current line may run for each time that the variable is declared.
double Writer::repeatsOf(size_t variable) const {
  int64_t tripsWithin = trips() / scope.variables[variable].trips;
  return static_cast<double>(tripsWithin);
}

/// How much the current line may add to the variable. It leaves as much for later lines.
double Writer::roomIn(size_t variable) const {
  const Variable &state = scope.variables[variable];
  return (state.capacity - state.term.bounds.magnitude) / (2 * repeatsOf(variable));
}

/// Adding and assigning both count against the variable's capacity, since a loop may repeat them
/// in any order.
void Writer::update(size_t variable) {
  Term target = scope.variables[variable].term;
  Want want{target.type, target.shape, Leaning::Product};
  bool isNumber = arithmeticType(target.type) == target.type;
  enum Form : uint8_t { Assign, Add, Subtract, Maximum, Rescale, RescaleAndAdd };
  auto form = static_cast<Form>(isNumber ? choose.weighted({14, 52, 5, 9, 6, 14}) : 0);
  std::string factor;
  if (form == Rescale || form == RescaleAndAdd) {
    Shape shape = target.shape;
    if (!shape.empty())
      shape[choose.chance(15) ? 0 : shape.size() - 1] = 1;
    factor = tame(term({target.type, shape}), 1).text;
  }
  if (form == Rescale)
    return draft.line(fmt::format("{} *= {}", target.text, factor));

  Term operand = term(want);
  Variable &state = scope.variables[variable];
  double repeats = form == Assign || form == Maximum ? 1 : repeatsOf(variable);
  double room = (state.capacity - state.term.bounds.magnitude) / (2 * repeats);
  operand = tame(operand, room);
  if (room < 1) {
    // No room is left for a sum. The operand is at most 1, so these forms keep the bounds.
    return draft.line(isNumber ? fmt::format("{} *= {}", target.text, operand.text)
                               : fmt::format("{} = {}", target.text, operand.text));
  }
  state.term.bounds.magnitude += repeats * operand.bounds.magnitude;
  constexpr std::array patterns{"{0} = {1}",           "{0} += {1}", "{0} -= {1}",
                                "{0} = max({0}, {1})", "",           "{0} = {0} * {2} + {1}"};
  draft.line(fmt::format(fmt::runtime(patterns[form]), target.text, operand.text, factor));
}

/// A variable after the loop or the condition that changes it, perhaps with a second beside it.
Term Writer::folded(const Want &want) {
  size_t first = scope.variables.size();
  Type type = choose.chance(25) ? want.type : RADDLE_F32;
  choose.part("variable", [&] { declare({type, want.shape}); });
  choose.repeat("companion", 0, 1, [&] {
    Shape shape = want.shape;
    if (!shape.empty() && choose.chance(60))
      shape.back() = 1;
    declare({arithmeticType(type), shape});
  });
  choose.part("control", [&] {
    control(want.shape, [&] {
      for (size_t variable = scope.variables.size(); variable-- > first;)
        choose.part("update", [&] { update(variable); });
    });
  });
  Term result = scope.variables[first].term;
  if (scope.variables.size() > first + 1) {
    Term companion = scope.variables.back().term;
    result = combine('+', cast(result, companion.type), companion, false);
  }
  scope.variables.resize(first);
  return result;
}

} // namespace raddle::test
