// Tensors, loads and stores. A store is free of races because every parallel index has an axis of
// its own in the subscript. A load needs no care, since all is zero outside a tensor.
#include "tests/generated/writer.h"

#include <regex>

namespace raddle::test {
namespace {

constexpr size_t mostAxes = 6;

/// A subscript as it is built up, and the tensor that would suit it.
struct Subscript {
  struct Axis {
    std::string index;
    Extent extent;
    std::string window = {}; ///< The `lo:hi` of a view, if it goes through one.
    bool isNew = false;      ///< `None`, which is no axis of the tensor.
  };

  std::vector<Extent> shape(Type type) const {
    std::vector<Extent> extents;
    for (const Axis &axis : axes)
      if (!axis.isNew)
        extents.push_back(suiting(type, axis.extent));
    return extents;
  }

  std::string on(std::string tensor) const {
    std::vector<std::string> indices;
    std::string skipped;
    for (const Axis &axis : axes) {
      if (!axis.window.empty())
        tensor += fmt::format("[{}{}]", skipped, axis.window);
      skipped += axis.isNew ? "" : ":, ";
      indices.push_back(axis.index);
    }
    return fmt::format("{}[{}]", tensor, fmt::join(indices, ", "));
  }

  std::vector<Axis> axes;
};

Subscript::Axis axisOf(const Index &index) {
  return {index.name, index.window.empty() ? index.end : index.packed, index.window};
}

Subscript::Axis ordinalOf(const Index &index) {
  return index.length ? Subscript::Axis{index.ordinal(), fixed(index.trips)} : axisOf(index);
}

/// ':' needs an extent that is just the tile's, which a packed type may not have.
Subscript::Axis wholeAxis(int64_t length, Type type) {
  return {isPacked(type) ? fmt::format("span(0, {})", length) : ":", fixed(length)};
}

} // namespace

std::string Writer::placement() {
  if (choose.chance(isUnaligned ? 55 : 2))
    return fmt::format(" aligned={}", choose.oneOf({8, 4, 2, 1}));
  return std::array{"",
                    " placement=columns",
                    " placement=dense",
                    " placement=shifted",
                    " placement=swapped",
                    " placement=reversed"}[choose.weighted({66, 12, odd(16), odd(7), 5, odd(5)})];
}

/// Its elements go up to `reach`, if that is given.
DraftTensor &Writer::input(Type type, std::vector<Extent> shape, std::optional<double> reach) {
  double largest =
      std::min(reach ? *reach : choose.oneOf({3.0, 1.0, 2.0, 3.0, 3.0, isStreaming ? 2.0 : 100.0}),
               factsOf(type).largest);
  double least = type == RADDLE_E8M0 ? 1 : isUnsigned(type) ? 0 : -largest;
  std::string data = fmt::format("from={} to={}{}", least, largest, placement());
  if (!isPacked(type) && choose.chance(6))
    data += fmt::format(" repeated={}", choose.between(0, std::ssize(shape) - 1));
  DraftTensor &tensor =
      draft.add({draft.fresh("a"), type, std::move(shape), "", data, afterCast({largest}, type)});
  readable.push_back(&tensor);
  return tensor;
}

/// A vector of integers that steer the kernel.
DraftTensor &Writer::table(Extent size, std::string_view data, int64_t largest) {
  return draft.add({draft.fresh("n"),
                    choose.oneOf({RADDLE_I32, RADDLE_I32, RADDLE_I64}),
                    {std::move(size)},
                    "",
                    std::string(data),
                    {static_cast<double>(largest)}});
}

/// A `lo:hi` that is the same for all work items.
std::string Writer::uniformWindow(const Extent &extent) {
  auto bound = [&](int64_t least, int64_t most) {
    switch (choose.weighted({30, 35, 35})) {
    case 0:
      return std::string();
    case 1:
      return std::to_string(choose.between(std::max<int64_t>(least, 0), most));
    default:
      return table(fixed(1), fmt::format("from={} to={}", least, most), most).name + "[0]";
    }
  };
  std::string low = bound(-2, extent.size / 3), high = bound(extent.size / 2, extent.size + 2);
  return fmt::format("{}:{}", low.empty() && high.empty() ? "0" : low, high);
}

Term Writer::load(const Want &want) {
  if (want.shape.size() != 2 || !choose.chance(want.leaning == Leaning::Load ? 45 : 12))
    return loadAsStored(want);
  Term stored = loadAsStored(want.with({want.shape[1], want.shape[0]}));
  return let(stored.type, want.shape, stored.bounds, stored.text + ".T");
}

Term Writer::loadAsStored(const Want &want) {
  std::vector<DraftTensor *> candidates;
  for (DraftTensor *tensor : readable)
    if (tensor->shape.size() >= want.shape.size() &&
        (!tensor->access.empty() || (tensor->type == want.type && !isOrdinary)))
      candidates.insert(candidates.end(),
                        tensor->access.empty()      ? 1
                        : tensor->type == want.type ? 6
                                                    : 3,
                        tensor);
  DraftTensor *tensor = choose.part("tensor", [&] {
    int eagerness = std::min<int>(10 * candidates.size(), 50);
    return choose.chance(eagerness) ? choose.oneOf(candidates) : nullptr;
  });

  Subscript subscript;
  std::vector<std::string> taken;
  bool hasGather = false;
  for (int64_t length : want.shape)
    subscript.axes.push_back(choose.part("axis", [&]() -> Subscript::Axis {
      std::optional<Index> index = spanInScope(length, taken);
      int mayAdd = length == 1 && want.shape.size() > 1 && !taken.empty();
      Subscript::Axis axis;
      bool gathers = want.leaning == Leaning::Gather && !hasGather;
      switch (gathers ? 3
                      : choose.weighted({index ? 500 : 0, tensor ? 0 : 70, odd(32),
                                         hasGather ? 0 : odd(16), mayAdd * 200,
                                         termsLeft > -4 ? 3 : 0})) {
      case 0:
        axis = axisOf(*index);
        break;
      case 1:
        taken.emplace_back(":");
        return wholeAxis(length, want.type);
      case 2:
        axis = {fmt::format("span({}, {})", offset().text, length), sized(length + 16)};
        break;
      case 3: {
        hasGather = true;
        Extent rows = sized(choose.between(1, 40));
        auto [along, count] = index ? std::pair(index->name, index->end) : movingSpan(length);
        axis = {choose.chance(gathers ? 10 : 35) ? term({RADDLE_I32, {length}}).text
                                                 : gatherIndex(along, count, rows),
                rows};
        if (index)
          taken.push_back(index->name);
        break;
      }
      case 4:
        return {.index = "None", .isNew = true};
      default:
        axis = {fmt::format("span({0} * {1}, {1})", elementBelow(3), length), sized(3 * length)};
      }
      taken.push_back(axis.index);
      if (size_t form = choose.weighted({180, 8, 6}); form == 1) {
        axis.window = uniformWindow(axis.extent);
      } else if (form == 2) {
        std::string low = subscriptOffset();
        axis.window = fmt::format("{0}:{0} + {1}", low,
                                  choose.between(axis.extent.size / 2, axis.extent.size));
      }
      return axis;
    }));

  auto addInteger = [&] {
    const Index &index = scope.indices[choose.between(0, std::ssize(scope.indices) - 1)];
    Subscript::Axis axis =
        choose.chance(odd(24)) ? Subscript::Axis{subscriptOffset(), sized(3)} : ordinalOf(index);
    int64_t at = choose.chance(25) ? choose.between(0, std::ssize(subscript.axes) -
                                                           (isOrdinary && !subscript.axes.empty()))
                                   : 0;
    subscript.axes.insert(subscript.axes.begin() + at, axis);
  };
  int given = std::ssize(subscript.shape(want.type));
  int missing = tensor ? std::ssize(tensor->shape) - given : given == 0;
  choose.repeat("integer", missing, tensor ? missing : 2, addInteger);
  if (!tensor)
    tensor =
        &choose
             .part("input", [&] { return std::ref(input(want.type, subscript.shape(want.type))); })
             .get();
  return let(tensor->type, want.shape, tensor->bounds, subscript.on(makeReadable(*tensor).name));
}

/// Indices from a table, which differ unless `mayCollide`. Outside the table they must store
/// nothing, whatever the arithmetic makes of the zero that is read there.
std::string Writer::scatterIndex(const Extent &extent, const std::string &along, bool mayCollide) {
  std::string data =
      fmt::format("from=1 to={}{}", extent.size + 2, mayCollide ? "" : " order=shuffled");
  std::string source = table(extent, data, 0).name;
  if (choose.chance(20))
    source += fmt::format("[{}]", uniformWindow(extent));
  const char *arithmetic =
      choose.oneOf({"{0} - 1", "{0}", "{0} + 1", "{1} - {0}", "i32(f32({0}) + 0.5)",
                    "where({0} > 2, {0}, 2 - {0})", mayCollide ? "{0} % 5" : "abs({0})"});
  return fmt::format(fmt::runtime(arithmetic), fmt::format("{}[{}]", source, along), extent.size);
}

/// A new tensor, and a subscript of this shape. Only with `mayCollide` do work items share
/// elements.
Place Writer::place(Type type, const Shape &shape, bool mayCollide) {
  Subscript subscript;
  std::vector<std::string> taken;
  bool isCovered = !isPacked(type), hasScatter = false;
  for (int64_t length : shape)
    subscript.axes.push_back(choose.part("axis", [&]() -> Subscript::Axis {
      std::optional<Index> index = spanInScope(length, taken);
      size_t form = choose.weighted(
          {index ? 300 : 0, index ? 5 : 30, odd(8), hasScatter ? 0 : odd(index ? 32 : 4)});
      if (form == 1)
        return wholeAxis(length, type);
      Subscript::Axis axis{fmt::format("span({}, {})", choose.between(-2, 9), length),
                           sized(length + 4)};
      if (index && form != 2) {
        axis = axisOf(*index);
        taken.push_back(index->name);
        if (form == 0 && !axis.window.empty())
          taken.push_back(index->owner);
      }
      if (form == 3) {
        hasScatter = true;
        axis.index = scatterIndex(axis.extent, axis.index, mayCollide);
        axis.window.clear();
      }
      if (axis.window.empty() && choose.chance(9))
        axis.window = uniformWindow(axis.extent);
      isCovered &= form == 0 && axis.window.empty();
      return axis;
    }));
  for (const Index &index : scope.indices) {
    isCovered &= index.coversExtent && index.end.size > 0;
    if (std::ranges::count(taken, index.name))
      continue;
    bool isNeeded = (index.isParallel && !mayCollide) || subscript.axes.empty();
    choose.part("integer", [&] {
      if (!isNeeded && (subscript.axes.size() >= mostAxes - 1 || !choose.chance(50)))
        return;
      int64_t at = choose.chance(odd(24)) ? choose.between(0, std::ssize(subscript.axes)) : 0;
      subscript.axes.insert(subscript.axes.begin() + at, ordinalOf(index));
      isCovered &= (index.trips - 1) * index.length < index.end.size;
    });
  }
  DraftTensor &tensor =
      draft.add({draft.fresh("c"), type, subscript.shape(type), "out", placement()});
  return {&tensor, subscript.on(tensor.name), isCovered};
}

void Writer::store(const Shape &shape) {
  Type type = std::array{RADDLE_F32, anyType(),
                         RADDLE_BF16}[choose.weighted({50, 35, isLastBlock ? 15 : 80})];
  Want want{type, shape, depth == 0 ? Leaning::Loop : Leaning::None,
            type == RADDLE_F32 && isLastBlock && choose.chance(45)};
  bool isResidual =
      nesting == 0 && !want.toleratesError && factsOf(type).isFloat && choose.chance(15);
  want.type = isResidual ? RADDLE_F32 : type;
  Term value = choose.chance(4) ? broadcastable(want) : term(want);
  Place target = choose.part("place", [&] { return place(type, shape, false); });
  if (isResidual) {
    Term earlier = cast(let(type, shape, fill(*target.tensor), target.text), RADDLE_F32);
    value = cast(combine('+', value, earlier, false), type);
  }
  draft.line(fmt::format("{} = {}", target.text, value.text));
  target.tensor->bounds = value.bounds | Bounds{isResidual ? 4.0 : 1.0};
  if (value.bounds.error > 0) {
    target.tensor->data += fmt::format(" tolerance={:.2g}", 1.1 * value.bounds.error);
    return;
  }
  written.push_back(target.tensor);
  if (!isLastBlock && nesting == 0 && target.isCovered && !isResidual && choose.chance(60))
    target.tensor->access = "scratch";
}

/// A work item reads what it has stored, or what is there before it stores.
Term Writer::throughMemory(const Want &want) {
  Term value = term({want.type, want.shape});
  Place target = choose.part("place", [&] { return place(want.type, want.shape, false); });
  Bounds bounds = value.bounds | Bounds{1};
  auto read = [&] { return let(want.type, want.shape, bounds, target.text); };
  std::optional<Term> earlier;
  if (choose.chance(35)) {
    earlier = read();
    makeReadable(*target.tensor);
  } else if (!isPacked(want.type) && choose.chance(35)) {
    target.tensor->access = "scratch";
  }
  draft.line(fmt::format("{} = {}", target.text, value.text));
  return earlier ? *earlier : read();
}

bool Writer::mayUpdate(const Want &want) const {
  return scope.indices.size() + want.shape.size() < mostAxes && factsOf(want.type).steps >= 8 &&
         !isPacked(want.type) && want.type != RADDLE_U32;
}

/// A tile of a tensor that the work item also writes: in the same place, in a part that it never
/// reads, or where another iteration reads.
Term Writer::updated(const Want &want) {
  Place source = choose.part("place", [&] { return place(want.type, want.shape, false); });
  DraftTensor &tensor = *source.tensor;
  Bounds bounds = fill(tensor);
  const Index inner = scope.indices.back();
  std::string target = source.text;
  int inLoop = !inner.isParallel;
  size_t form = choose.weighted({40, 20, inLoop * 20, inner.length ? inLoop * 20 : 0});
  if (form == 1 || form == 2) {
    auto inPlane = [&, rest = target.substr(tensor.name.size())](const std::string &plane) {
      bool hasView = rest.find("][") != rest.npos;
      return fmt::format("{}[{}{}", tensor.name, plane,
                         hasView ? "]" + rest : ", " + rest.substr(1));
    };
    tensor.shape.insert(tensor.shape.begin(), fixed(form == 1 ? 2 : inner.trips + 1));
    source.text = inPlane(form == 1 ? "0" : inner.ordinal());
    target = inPlane(form == 1 ? "1"
                               : fmt::format("{} + {}", inner.ordinal(), choose.oneOf({1, 2, -1})));
  } else if (form == 3) {
    int64_t shift = choose.oneOf({inner.length, 2 * inner.length, -inner.length, int64_t{8}});
    target =
        std::regex_replace(target, std::regex(R"(\b)" + inner.name + R"((?=[,\]]))"),
                           fmt::format("span({}.start + {}, {})", inner.name, shift, inner.length));
  }
  Term earlier = let(want.type, want.shape, bounds, source.text);
  draft.line(fmt::format("{0} = {1}((i32({2}) + 4) % 7 - 3)", target, want.type, earlier.text));
  return choose.chance(20) ? let(want.type, want.shape, bounds, source.text) : earlier;
}

} // namespace raddle::test
