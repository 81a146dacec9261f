// Kernels, blocks and statements.
#include "tests/generated/generate.h"
#include "tests/generated/gradients/writer.h"

namespace raddle::test {

std::string generateDifferentiableKernel(Chooser &chooser) {
  return smooth::Writer(chooser).kernel();
}

namespace smooth {

std::string Writer::kernel() {
  isOrdinary = choose.chance(35);
  isLarge = choose.chance(isOrdinary ? 20 : 8);
  hasAuto = choose.chance(isLarge ? 60 : 8);
  isNarrow = choose.chance(isLarge ? 80 : 15);
  if (isNarrow)
    draft.parameters.push_back(fmt::format("T = {}", choose.oneOf({"bf16", "f16"})));
  isLastBlock = false;
  choose.repeat("block", 0, choose.chance(isOrdinary ? 20 : 45) ? 3 : 0, [&] { block(); });
  isLastBlock = true;
  choose.part("last block", [&] { choose.part("block", [&] { block(); }); });
  choose.part("request", [&] { request(); });
  return draft.text();
}

void Writer::request() {
  auto someOf = [&](std::string_view access) {
    std::vector<std::string> all, some;
    for (const DraftTensor &tensor : draft.tensors)
      if (tensor.type == RADDLE_F32 && (tensor.access == access || tensor.access == "inout"))
        all.push_back(tensor.name);
    if (choose.chance(35))
      std::ranges::copy_if(all, std::back_inserter(some),
                           [&](auto &) { return choose.chance(60); });
    return fmt::format("{}", fmt::join(some.empty() ? all : some, ","));
  };
  draft.launchWords.push_back("-D grad.inputs=" + someOf(""));
  draft.launchWords.push_back("-D grad.outputs=" + someOf("out"));
  if (choose.chance(30))
    draft.launchWords.emplace_back("-D grad.deterministic=true");
  if (choose.chance(50))
    draft.launchWords.emplace_back("apart");
  if (int64_t seed = choose.between(0, 99))
    draft.launchWords.push_back(fmt::format("seed={}", seed));
}

void Writer::block() {
  termsLeft =
      static_cast<int>(choose.between(2, isLastBlock && readable.empty() && !isOrdinary ? 16 : 8));
  choose.part("shared", [&] {
    if (choose.chance(8))
      let({}, fmt::format("tanh({})", load({})));
  });
  std::vector<std::string> ranges;
  auto addRange = [&](Index index) {
    index.isParallel = true;
    ranges.push_back(parallelRange(index));
    return scope.indices.emplace_back(index);
  };
  choose.repeat("batch", 0, isLarge ? 1 : 2, [&] { addRange(newInteger(4)); });
  Axes axes;
  for (size_t rank =
           std::array{2, 1, 0, 3}[choose.weighted({80, odd(10), odd(3), isLarge ? 0 : odd(7)})];
       axes.size() < rank;)
    choose.part("axis", [&] {
      bool isWhole = choose.chance(axes.empty() ? 10 : 55) || trips() > 12;
      axes.push_back(isWhole ? whole(length()) : addRange(newSpan(/*mayBeAuto=*/true)));
    });
  if (ranges.empty())
    addRange(newInteger(3));
  nested(fmt::format("parallel {}", fmt::join(ranges, ", ")), [&] {
    choose.part("jump", [&] {
      if (!choose.chance(odd(6)))
        return;
      draft.line(fmt::format("if {} {{ continue }}", condition()));
      scope.isPartial = true;
    });
    choose.repeat("statement", 1, isOrdinary ? 2 : 3, [&] { statement(axes); });
  });
  draft.line("}");
  scope = {};
  for (DraftTensor *tensor : written)
    if (std::ranges::count(readable, tensor) == 0)
      readable.push_back(tensor);
  written.clear();
  read.clear();
}

std::string Writer::parallelRange(Index &index) {
  if (index.length == 0)
    return fmt::format("{} in {}", index.name, index.limit);
  std::string end = index.limit;
  const Index *last = scope.indices.empty() ? nullptr : &scope.indices.back();
  if (last && last->length == 0 && choose.chance(25)) {
    end = window(*last, index.extent.size, index);
    scope.isPartial = scope.isUnbounded = true;
  } else if (last && last->length > 0 && !last->isAuto && !index.isAuto && choose.chance(12)) {
    end = fmt::format("min({}, {}.end)", end, last->name);
    scope.isPartial = true;
  }
  return fmt::format("{} in tiles({}, {})", index.name, end, index.size);
}

/// Leaves the brace for the caller to close.
void Writer::nested(const std::string &header, const std::function<void()> &body) {
  Scope before = scope;
  draft.line(header + " {");
  scope.isPartial |= !header.starts_with("parallel");
  body();
  scope = before;
}

void Writer::statement(const Axes &axes) {
  auto inner = [&](const Axes &own) { choose.repeat("statement", 1, 2, [&] { statement(own); }); };
  bool mayNest = termsLeft > 0 && outer.size() < 2, mayLoop = mayNest && trips() < 24;
  switch (choose.weighted({60, odd(16), mayNest ? odd(7) : 0, mayLoop ? odd(6) : 0,
                           mayLoop && !axes.empty() && axes.back().name.empty() ? 14 : 0})) {
  case 0:
    return store(axes);
  case 1:
    return add(axes);
  case 2:
    --termsLeft;
    nested("if " + condition(), [&] { inner(axes); });
    if (choose.chance(40))
      nested("} else", [&] { inner(axes); });
    return draft.line("}");
  case 3:
    count(4);
    inner(axes);
    return leave();
  default:
    // A second pass over a row, as in a norm, needs what a first one has found.
    if (choose.chance(60))
      term(with(axes, axes.size() - 1, whole(1)));
    inner(with(axes, axes.size() - 1, spans(/*mayBeAuto=*/true)));
    return leave();
  }
}

/// Whether a store of these axes is the same for any lengths that the compiler chooses.
bool Writer::mayStore(const Axes &axes) const {
  return std::ranges::all_of(scope.indices, [&](const Index &index) {
    return !index.isAuto || std::ranges::count(axes, index.name, &Index::name) > 0;
  });
}

void Writer::store(const Axes &axes, const std::string &value) {
  Place target = choose.part("place", [&] { return place(axes, /*mayCollide=*/false); });
  if (!value.empty())
    return draft.line(fmt::format("{} = {}({})", target.text, target.tensor->typeName(), value));
  // What is read from the place may go on a tape, whose size the launch must know.
  int inPlace = scope.isUnbounded ? 0 : 1;
  rewrite(target, target.tensor->access == "inout" && choose.chance(70 * inPlace));
  choose.part("again", [&] {
    switch (choose.weighted({86, odd(5), odd(4), trips() < 24 ? odd(5) * inPlace : 0})) {
    case 1:
      return rewrite(target, choose.chance(80 * inPlace));
    case 2:
      nested("if " + condition(), [&] { rewrite(target, choose.chance(50 * inPlace)); });
      return draft.line("}");
    case 3:
      count(4);
      rewrite(target, !scope.isUnbounded);
      return leave();
    default:
      return;
    }
  });
  if (choose.chance(!scope.isUnbounded || outer.empty() ? odd(12) : 0))
    store(axes, combined(axes, let(axes, fmt::format("f32({})", target.text))));
}

void Writer::rewrite(const Place &place, bool isInPlace) {
  std::string value =
      isInPlace          ? combined(place.axes, let(place.axes, fmt::format("f32({})", place.text)))
      : choose.chance(8) ? broadcastable(place.axes)
                         : term(place.axes);
  draft.line(fmt::format("{} = {}({})", place.text, place.tensor->typeName(), value));
}

void Writer::add(const Axes &axes) {
  Place target = choose.part("place", [&] { return place(axes, /*mayCollide=*/true); });
  choose.repeat("add", 1, 2, [&] {
    std::string value = term(target.axes);
    draft.line(fmt::format("{} += {}({})", target.text, target.tensor->typeName(), value));
  });
}

} // namespace smooth
} // namespace raddle::test
