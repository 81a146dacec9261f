// Ranges, and the terms that a loop computes: folds, online softmaxes and recurrences.
#include "tests/generated/gradients/writer.h"

namespace raddle::test::smooth {

int64_t Writer::trips() const {
  int64_t all = 1;
  for (const Index &index : scope.indices)
    all *= index.trips;
  return all;
}

std::vector<Index> Writer::integers() const {
  std::vector<Index> found;
  std::ranges::copy_if(scope.indices, std::back_inserter(found),
                       [](const Index &index) { return index.length == 0; });
  return found;
}

Index Writer::newSpan(bool mayBeAuto) {
  Index index = whole(length());
  index.name = draft.fresh("j");
  if (choose.chance(mayBeAuto && hasAuto ? 70 : 0)) {
    index.isAuto = true;
    index.size = draft.fresh("B");
    index.length = isLarge ? 32 : 4;
    draft.parameters.push_back(
        index.size + (isLarge
                          ? choose.oneOf({" = auto", " = auto in [32, 64]", " = 32 in [16, 32]"})
                          : choose.oneOf({" = auto in [4, 8]", " = 4 in [4, 16]"})));
  }
  // The last tile is mostly ragged.
  int64_t tiles = isLarge ? 2 : choose.oneOf({2, 3, 1, 3});
  index.extent = extentNear(tiles * index.length - choose.between(0, index.length - 1));
  index.limit = index.extent.text;
  index.trips = (index.extent.size + index.length - 1) / index.length;
  return index;
}

Index Writer::newInteger(int64_t most) {
  Extent extent = extentNear(choose.between(std::max<int64_t>(most / 2, 2), most));
  return {.name = draft.fresh("b"), .extent = extent, .trips = extent.size, .limit = extent.text};
}

void Writer::enter(const std::string &header, const Index &index) {
  outer.push_back(scope);
  draft.line(header + " {");
  scope.indices.push_back(index);
}

void Writer::leave() {
  draft.line("}");
  scope = outer.back();
  outer.pop_back();
}

/// Enters a loop over all the spans of an extent.
Index Writer::spans(bool mayBeAuto) {
  Index index = newSpan(mayBeAuto);
  enter(fmt::format("for {} in tiles({}, {})", index.name, index.limit, index.size), index);
  return index;
}

/// Enters a loop whose span becomes that axis. Its bounds may follow another of the axes.
Sweep Writer::sweep(const Axes &axes, size_t axis, bool mayBeLong) {
  Index index = newSpan(/*mayBeAuto=*/true);
  // Its gradient may then take several rounds.
  if (choose.chance(mayBeLong && trips() < 4 && !isLarge ? 25 : 0)) {
    index = {.name = index.name,
             .length = 64,
             .size = "64",
             .extent = draft.dimension(800),
             .trips = 13};
    index.limit = index.extent.text;
  }
  size_t across =
      std::ranges::find_if(axes, [](auto &each) { return !each.name.empty(); }) - axes.begin();
  const Index *rows = across < axes.size() ? &axes[across] : nullptr;
  std::vector<Index> owners = integers();
  if (rows && !rows->window.empty() && choose.chance(70))
    std::tie(index.window, index.owner, index.limit, index.extent) =
        std::tie(rows->window, rows->owner, rows->limit, rows->extent);
  std::string own = positions(with(axes, axis, index), axis), start = "0", end = index.limit;
  std::vector<std::string> tests{fmt::format("{} < {}", own, index.limit)};
  int follows = rows ? 1 : 0;
  enum Form : uint8_t { All, Causal, Window, Later, Counted, Segment };
  auto form = static_cast<Form>(choose.weighted({30, 18 * follows, 40 * follows, 7 * follows,
                                                 owners.empty() ? 0 : 8, owners.empty() ? 0 : 6}));
  if (form == Causal || form == Window) {
    std::string shift = choose.oneOf<std::string>(
        {"", " + 1", fmt::format(" + {} - {}", index.limit, rows->limit)});
    // A bound may also cut off what the mask would show.
    auto cut = [&](const char *more) {
      return choose.chance(index.isAuto || rows->isAuto ? 0 : 15) ? more : "";
    };
    end = fmt::format("min({}, {}.end{}{})", end, rows->name, shift, cut(" - 1"));
    tests.push_back(fmt::format("{} <= {}{}", own, positions(axes, across), shift));
    if (form == Window) {
      int64_t width = choose.between(1, 2 * index.length);
      shift +=
          " - " + (choose.chance(50) ? draft.scalarArgument(RADDLE_I32, static_cast<double>(width))
                                     : std::to_string(width));
      start = fmt::format("max(0, {}.start{}{})", rows->name, shift, cut(" + 1"));
      if (choose.chance(25))
        start += fmt::format(" / {0} * {0}", index.size);
      tests.push_back(fmt::format("{} >= {}{}", own, positions(axes, across), shift));
    }
  } else if (form == Later) {
    start = rows->name + ".start";
    tests.push_back(fmt::format("{} >= {}", own, positions(axes, across)));
  } else if (form != All) {
    Index owner = choose.oneOf(owners);
    auto entry = [&](int64_t from, int64_t to) {
      return fmt::format("{}[{}]", table(owner.extent, from, to), owner.name);
    };
    end = entry(index.extent.size / 2, index.extent.size);
    start = form == Segment ? entry(0, index.extent.size / 2) : start;
    tests.push_back(fmt::format("{} < {}", own, end));
  }
  if (rows && choose.chance(8)) {
    std::string documents = table(index.extent, 0, 1);
    tests.push_back(fmt::format("reshape({}[{}], {}) == {} % 2", documents, index.name,
                                sizesOf(with(Axes(axes.size(), whole(1)), axis, index)),
                                positions(axes, across)));
  }
  // Without a test, the bounds alone decide which terms count.
  bool isLoose = !index.isAuto && !(rows && rows->isAuto) && choose.chance(isOrdinary ? 12 : 25);
  if (isLoose)
    tests.erase(tests.end() - choose.between(1, std::ssize(tests)));
  enter(fmt::format("for {} in tiles({}, {}, {})", index.name, start, end, index.size), index);
  scope.isPartial = true;
  scope.isUnbounded |= form != All || !index.window.empty();
  if (!isLoose)
    index.live = index.extent.size;
  return {index, fmt::format("{}", fmt::join(tests, " && "))};
}

/// Enters a loop over integers.
void Writer::count(int64_t most) {
  std::vector<Index> owners = integers();
  Index index = newInteger(most);
  int owned = owners.empty() ? 0 : 1;
  size_t form = choose.weighted({60, 10, 10 * owned, 10 * owned, 10});
  std::string header = fmt::format("for {} in ", index.name), counter;
  if (form < 2) {
    header += (form == 0 ? "" : "1:") + index.limit;
  } else if (form < 4) {
    Index owner = choose.oneOf(owners);
    header += form == 2
                  ? fmt::format("min({} + 1, {})", owner.name, index.limit)
                  : fmt::format("{}[{}]", table(owner.extent, 0, index.extent.size), owner.name);
  } else {
    counter = draft.fresh("n");
    draft.line(fmt::format("var {} = 0", counter));
    header = fmt::format("while {} < {}", counter, index.limit);
  }
  enter(header, index);
  if (!counter.empty()) {
    draft.line(fmt::format("let {} = {}", index.name, counter));
    draft.line(counter + " += 1");
  }
  scope.isPartial |= form > 0;
  scope.isUnbounded |= form > 2;
}

std::string Writer::variable(const Axes &axes, const std::string &initial) {
  std::string name = draft.fresh("v");
  bool isNumber = !initial.starts_with('t') && !initial.starts_with('v');
  draft.line(fmt::format("var {} = {}", name,
                         !isNumber ? initial
                         : axes.empty()
                             ? fmt::format("f32({})", initial)
                             : fmt::format("full<f32>({}, {})", sizesOf(axes), initial)));
  return name;
}

/// A sum of dots, or two that share their left factor.
std::string Writer::streamed(const Axes &axes) {
  std::vector<std::string> sums{variable(axes, choose.chance(odd(25)) ? term(axes) : "0")};
  if (choose.chance(20))
    sums.push_back(variable(axes, "0"));
  // A loop over all of a depth needs no mask, as loads give zeros past its end.
  bool isPlain = choose.chance(isOrdinary ? 75 : 35);
  auto [index, mask] = isPlain ? Sweep{spans(/*mayBeAuto=*/false)} : sweep({axes[0], whole(1)}, 1);
  Axes own{axes[0], index};
  std::string left = mask.empty() ? factor(mixedAlong(own, 1))
                                  : let(own, fmt::format("where({}, {}, 0)", mask, factor(own)));
  index.live.reset();
  for (const std::string &sum : sums) {
    std::string right =
        choose.chance(50) ? factor({axes[1], index}) + ".T" : factor({index, axes[1]});
    draft.line(fmt::format("{} += {}", sum, dot(left, right, isOrdinary ? 1 : index.extent.size)));
  }
  leave();
  return fmt::format("{} * 0.25{}", sums[0],
                     sums.size() > 1 ? fmt::format(" * sigmoid({})", sums[1]) : "");
}

std::string Writer::folded(const Axes &axes) {
  std::string kind = choose.oneOf({"sum", "sum", "sum", "max", "min"});
  std::string neutral = kind == "sum" ? "0" : kind == "max" ? "-inf" : "inf";
  std::string name = variable(axes, choose.chance(25) ? term(axes) : neutral), step;
  bool hasUnit = std::ranges::any_of(axes, &Index::isUnit);
  if (choose.chance(hasUnit || axes.size() < 2 ? 80 : axes.size() == 2 && !isLarge ? 30 : 0)) {
    step = reduced(axes, kind, [&](const Axes &own, size_t axis) { return sweep(own, axis); });
  } else {
    count(4);
    step = term(axes);
  }
  std::string update = kind == "sum"
                           ? fmt::format("{} {} {}", name, choose.oneOf({"+=", "+=", "-="}), step)
                           : fmt::format("{0} = {1}({0}, {2})", name, kind, step);
  draft.line(choose.chance(scope.indices.back().isAuto ? 0 : 12)
                 ? fmt::format("if {} {{ {} }}", condition(), update)
                 : update);
  leave();
  return kind == "sum" ? name : fmt::format("where({0} == {1}, 0, {0})", name, neutral);
}

std::string Writer::onlineSoftmax(const Axes &given) {
  bool storesLine = mayStore({given[0]}) && choose.chance(25);
  Axes axes = storesLine ? mixedAlong(given, 0) : given, line{axes[0], whole(1)};
  size_t start = choose.weighted({75, 15, odd(12)});
  bool areLogits = choose.chance(20);
  std::string top = variable(line, start == 0 ? "-inf" : start == 1 ? "-8" : term(line));
  std::string total = variable(line, start == 2 ? "1" : "0"),
              sum = variable(areLogits ? line : axes, "0");
  auto [index, mask] = sweep(line, 1, /*mayBeLong=*/areLogits);
  Axes square{axes[0], index};
  std::string scores = areLogits                ? let(square, streamed(square))
                       : choose.chance(odd(40)) ? term(square)
                                                : let(square, product(square));
  if (choose.chance(35))
    scores = let(square, choose.chance(40) ? fmt::format("tanh({}) * 2", scores)
                                           : fmt::format("{} + {}", scores, broadcastable(square)));
  bool isHeld = choose.chance(35);
  std::string power = choose.oneOf({"exp", "exp", "exp2"}), tag = draft.fresh("");
  auto write = [&](std::string_view pattern, const std::string &more = {}) {
    return fmt::format(fmt::runtime(pattern), fmt::arg("n", tag), fmt::arg("top", top),
                       fmt::arg("total", total), fmt::arg("sum", sum), fmt::arg("exp", power),
                       fmt::arg("log", power == "exp" ? "log" : "log2"), fmt::arg("more", more));
  };
  draft.line(write("let s_{n} = {more}",
                   mask.empty() ? scores : fmt::format("where({}, {}, -inf)", mask, scores)));
  draft.line(write(isHeld ? "let next{n} = where(rowmax(s_{n}) > {top} + 0.5, rowmax(s_{n}), {top})"
                          : "let next{n} = max({top}, rowmax(s_{n}))"));
  draft.line(write("let base{n} = where(next{n} == -inf, 0, next{n})"));
  draft.line(write("let p{n}, decay{n} = {exp}(s_{n} - base{n}), {exp}({top} - base{n})"));
  draft.line(write("{total} = {total} * decay{n} + rowsum(p{n})"));
  if (areLogits) {
    std::string labels = table(axes[0].extent, -1, index.extent.size);
    draft.line(write("{sum} += rowsum(where({more}, s_{n}, 0))",
                     fmt::format("{} == {}[{}, None] && {}", positions(square, 1), labels,
                                 axes[0].span(), mask.empty() ? "true" : mask)));
  } else {
    std::string weights =
        write(choose.chance(12) ? "where(random(3, {more}) > 0.3, p{n}, 0)" : "p{n}",
              positions(square, 0) + " * 100 + " + positions(square, 1));
    Axes ofValues = mixedAlong({index, axes[1]}, 0);
    std::string values = factor(ofValues);
    draft.line(write("{sum} = {sum} * decay{n} + {more}", dot(weights, values, 1)));
  }
  draft.line(write("{top} = next{n}"));
  leave();

  // A held maximum depends on the tiles, so it may show only where their lengths are fixed.
  int showsTop = isHeld && (index.isAuto || axes[0].isAuto) ? 0 : 1;
  draft.line(write("let last{n} = where({top} == -inf, 0, {top})"));
  std::string lse = write("where({total} == 0, 0, {top} + {log}({total}))");
  if (storesLine)
    store(line, choose.chance(40 * showsTop) ? write("last{n}") : lse);
  if (areLogits)
    return write("{sum} - {more}", fmt::format("{} + zeros<f32>({})", lse, sizesOf(axes)));
  switch (choose.weighted({60, 12, 10, 6, 6 * showsTop, 6 * showsTop})) {
  case 0:
    return write("where({total} == 0, 0, {sum} / {total})");
  case 1:
    return write("{sum} / ({total} + {exp}({more} - last{n}))", term(line));
  case 2:
    return write("{sum} * where({total} == 0, 0, 1 / {total}) + {more}", lse);
  case 3:
    return write("{sum} * {exp}(last{n}) * 0.125");
  case 4:
    return write("{sum} / ({total} + 1)");
  default:
    return write("{sum} * 0.5 + last{n}");
  }
}

std::string Writer::recurrence(const Axes &given) {
  bool isMatrix = given.size() == 2 && !given[1].isAuto, mixes = choose.chance(isMatrix ? 35 : 0);
  bool stores = mayStore(given) && choose.chance(25);
  Axes axes = mixes ? mixedAlong(given, 1) : given;
  for (size_t axis = 0; stores && axis < axes.size(); ++axis)
    axes = mixedAlong(axes, axis);
  std::string state = variable(axes, choose.chance(50) ? term(axes) : "0.5");
  std::string second = choose.chance(25) ? variable(axes, "0.25") : "";
  // A long loop with small loads keeps its state once a chunk.
  bool isLong = choose.chance(trips() < 7 && !isLarge ? 15 : 0);
  termsLeft = isLong ? std::min(termsLeft, 1) : termsLeft;
  if (isLong || choose.chance(65)) {
    count(isLong ? 75 : 5);
  } else {
    spans(/*mayBeAuto=*/false);
  }
  scope.names.push_back({state, axes});
  auto jump = [&] {
    if (!choose.chance(isLong ? 4 : 14))
      return;
    std::string test = condition();
    draft.line(fmt::format("if {} {{ {} }}", test, choose.oneOf({"break", "continue"})));
    scope.isPartial = true;
  };
  choose.part("jump", jump);
  std::string old = state;
  if (mixes) {
    Index columns = whole(axes[1].length);
    old = let(axes, dot(state, term({columns, columns}), columns.length));
  }
  std::string input = isLong ? term({}) : broadcastable(axes);
  std::string pattern =
      choose.oneOf({"tanh({0} + {1})", "{0} * sigmoid({1}) + {1} * 0.5", "sin({0}) * 0.75 + {1}",
                    "max({0} * 0.75, {1})", "{0} * cos({1} * 0.25)"});
  std::string next = fmt::format(fmt::runtime(mixes ? "tanh({0} + {1})" : pattern), old, input);
  if (second.empty())
    draft.line(fmt::format("{} = {}", state, next));
  else
    draft.line(fmt::format(
        fmt::runtime(choose.oneOf({"{0}, {1} = {2}, {1} + {0} * 0.25", "{0}, {1} = {1}, {2}"})),
        state, second, next));
  choose.part("jump", jump);
  if (stores)
    store(axes, state);
  leave();
  return second.empty() ? state : fmt::format("{} + {}", state, second);
}

} // namespace raddle::test::smooth
