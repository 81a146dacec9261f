// Tensors, and the subscripts that read and write them.
#include "tests/generated/gradients/writer.h"

namespace raddle::test::smooth {
namespace {

constexpr size_t mostAxes = 5;
constexpr const char *nearOne = "from=-2 to=2 real";

Subscript plainly(const Index &index) {
  return {index.name.empty() ? ":" : index.name, index.extent, index.window};
}

/// With `None` for each of the tile's unit axes. The subscripts of its other axes come last.
std::string spell(const std::string &tensor, const std::vector<Subscript> &subscripts,
                  const Axes &axes) {
  std::vector<std::string> views, texts;
  for (const Subscript &subscript : subscripts) {
    views.push_back(subscript.view.empty() ? ":" : subscript.view);
    texts.push_back(subscript.text);
  }
  int64_t after = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis, ++after)
    if (axis->isUnit())
      texts.insert(texts.end() - after, "None");
  bool isViewed = std::ranges::count(views, ":") < std::ssize(views);
  return fmt::format("{}{}[{}]", tensor,
                     isViewed ? fmt::format("[{}]", fmt::join(views, ", ")) : "",
                     fmt::join(texts, ", "));
}

Axes longOnesOf(Axes axes) {
  std::erase_if(axes, std::mem_fn(&Index::isUnit));
  return axes;
}

/// The entry of a table for each position of the index.
std::string lookUp(const std::string &table, const Index &index) {
  return spell(table, {plainly(index)}, {});
}

} // namespace

/// Often one that other tensors have too, so that a later block reads all that an earlier wrote.
Extent Writer::extentNear(int64_t size) {
  std::vector<Extent> known = draft.dimensions;
  std::erase_if(known,
                [&](const Extent &each) { return each.size > size + 2 || 3 * each.size < size; });
  if (!known.empty() && choose.chance(50))
    return choose.oneOf(known);
  return choose.chance(15) ? fixed(size) : draft.dimension(size);
}

DraftTensor &Writer::tensor(const std::vector<Subscript> &subscripts, std::string access,
                            std::string data) {
  DraftTensor tensor{.name = draft.fresh(access.empty() ? "x" : "y"),
                     .type = RADDLE_F32,
                     .access = std::move(access),
                     .data = std::move(data)};
  for (const Subscript &subscript : subscripts)
    tensor.shape.push_back(subscript.extent);
  if (choose.chance(isNarrow ? 60 : 0))
    tensor.typeParameter = "T";
  if (choose.chance(tensor.access == "scratch" ? 0 : 10))
    tensor.data += fmt::format(" placement={}", choose.oneOf({"dense", "columns", "shifted"}));
  return draft.add(tensor);
}

std::string Writer::table(const Extent &size, int64_t from, int64_t to, std::string_view order) {
  return draft
      .add({.name = draft.fresh("ids"),
            .type = choose.oneOf({RADDLE_I32, RADDLE_I64}),
            .shape = {size},
            .data =
                fmt::format("from={} to={}{}{}", from, to, order.empty() ? "" : " order=", order)})
      .name;
}

/// Makes `packed` run through the sequence that `owner` chooses, and gives its length.
std::string Writer::window(const Index &owner, int64_t longest, Index &packed) {
  Extent edges{owner.extent.text + " + 1", owner.extent.size + 1};
  std::string starts = table(edges, 0, longest, "ascending");
  packed.extent = draft.dimension(edges.size * longest + 1);
  packed.window = fmt::format("{0}[{1}]:{0}[{1} + 1]", starts, owner.name);
  packed.owner = owner.name;
  return packed.limit = fmt::format("({0}[{1} + 1] - {0}[{1}])", starts, owner.name);
}

Subscript Writer::readAt(const Index &index, bool &mayGather) {
  Subscript plain = plainly(index);
  bool isInteger = index.length == 0;
  enum Form : uint8_t { Plain, Shifted, Viewed, Tabled, Divided, Grouped };
  auto form = static_cast<Form>(choose.weighted(
      {75, odd(6), plain.view.empty() ? odd(6) : 0, isInteger || mayGather ? odd(12) : 0,
       isInteger || mayGather ? odd(4) : 0, isInteger && index.extent.size % 2 == 0 ? 25 : 0}));
  mayGather &= isInteger || form < Tabled;
  std::string shift = choose.oneOf({"+ 1", "- 1", "+ 2"});
  switch (form) {
  case Plain:
    return plain;
  case Shifted:
    plain.text = isInteger ? fmt::format("{} {}", index.name, shift)
                 : index.name.empty()
                     ? fmt::format("span(1, {})", index.size)
                     : fmt::format("span({}.start {}, {})", index.name, shift, index.size);
    return plain;
  case Viewed: {
    std::string edge =
        draft.scalarArgument(RADDLE_I32, static_cast<double>(choose.between(0, 3) - 1));
    return {index.span(), index.extent,
            fmt::format(fmt::runtime(choose.oneOf({"1:", "{0}:", ":{1} - {0}", "{0}:{1} - 1"})),
                        edge, index.extent.text)};
  }
  case Tabled: {
    // Some indices repeat, and some lie outside.
    Extent rows = draft.dimension(choose.between(2, 7));
    return {lookUp(table(index.extent, -1, rows.size), index), rows};
  }
  case Divided:
    return {fmt::format("{} {} 2", isInteger ? index.name : positions({index}, 0),
                        choose.oneOf({"/", "%"})),
            index.extent};
  case Grouped: {
    Extent groups = draft.dimension(index.extent.size / 2);
    draft.requirements.push_back(fmt::format("{} % {} == 0", index.extent.text, groups.text));
    return {fmt::format("{} / ({} / {})", index.name, index.extent.text, groups.text), groups};
  }
  }
  return plain;
}

/// It reaches nothing from the positions past the index's limit.
Subscript Writer::writeAt(const Index &index, bool mayCollide, bool &mayScatter) {
  bool isInteger = index.length == 0;
  switch (choose.weighted({85, index.window.empty() ? odd(4) : 0,
                           isInteger || mayScatter ? odd(mayCollide ? 35 : 8) : 0})) {
  case 0:
    return plainly(index);
  case 1:
    return {index.span(), index.extent, "1:"};
  default:
    mayScatter &= isInteger;
    Extent rows = mayCollide ? draft.dimension(choose.between(2, 7)) : index.extent;
    return {lookUp(table(index.extent, -1, rows.size, mayCollide ? "" : "shuffled"), index), rows};
  }
}

std::string Writer::load(const Axes &axes) {
  if (axes.size() == 2 && choose.chance(15))
    return load({axes[1], axes[0]}) + ".T";
  std::vector<Subscript> subscripts;
  bool mayGather = true;
  for (const Index &index : integers())
    if (subscripts.size() < 2 && std::ranges::count(axes, index.name, &Index::owner) == 0 &&
        !choose.chance(isOrdinary ? 12 : 35))
      subscripts.push_back(readAt(index, mayGather));
  std::string hidden;
  for (const Index &index : longOnesOf(axes)) {
    Subscript subscript = readAt(index, mayGather);
    if (index.live && index.live < index.extent.size && subscript.text == plainly(index).text &&
        subscript.view.empty() && choose.chance(70))
      hidden = fmt::format(" valid={} along={}", *index.live, subscripts.size());
    subscripts.push_back(subscript);
  }
  if (subscripts.empty())
    subscripts.push_back({"0", fixed(1)});
  DraftTensor &input = tensor(subscripts, "", nearOne + hidden);
  if (hidden.empty())
    readable.push_back(&input);
  read.insert(&input);
  return fmt::format("f32({})", spell(input.name, subscripts, axes));
}

/// Any tensor with enough axes will do, since a load gives zeros outside.
std::string Writer::loadAgain(const Axes &axes) {
  Axes own = longOnesOf(axes);
  std::vector<DraftTensor *> fitting;
  for (DraftTensor *tensor : readable)
    if (tensor->shape.size() >= own.size() && std::ranges::count(written, tensor) == 0)
      fitting.insert(fitting.begin(),
                     tensor->access.empty()  ? 1
                     : read.contains(tensor) ? 2
                                             : 12,
                     tensor);
  if (fitting.empty())
    return load(axes);
  DraftTensor *source = choose.oneOf(fitting);
  read.insert(source);
  std::vector<Subscript> subscripts;
  std::vector<Index> known = integers();
  for (size_t axis = 0; axis + own.size() < source->shape.size(); ++axis)
    subscripts.push_back({axis < known.size() && !choose.chance(15)
                              ? known[axis].name
                              : std::to_string(choose.between(0, source->shape[axis].size - 1))});
  for (const Index &index : own)
    subscripts.push_back({index.span(), {}, index.window});
  return fmt::format("f32({})", spell(source->name, subscripts, axes));
}

/// A function that has no value or no slope at the zeros outside a tensor, or at its NaNs.
std::string Writer::loadSingular(const Axes &axes) {
  std::vector<Subscript> subscripts;
  std::ranges::transform(longOnesOf(axes), std::back_inserter(subscripts), plainly);
  if (subscripts.empty())
    return load(axes);
  bool isClipped = std::ranges::all_of(
      axes, [](const Index &index) { return index.name.empty() || index.live; });
  bool hasHoles = !isClipped || choose.chance(15);
  std::string loaded = fmt::format(
      "f32({})",
      spell(tensor(subscripts, "", hasHoles ? "from=-2 to=2 real holes" : "from=1 to=2 real").name,
            subscripts, axes));
  std::string other = broadcastable(axes);
  return fmt::format(fmt::runtime(hasHoles ? choose.oneOf({"where({0} == {0}, {0} * {1}, {1})",
                                                           "where({0} > 0, sin({0} + {1}), 0.5)"})
                                           : choose.oneOf({"{1} / {0}", "log({0}) * {1}",
                                                           "rsqrt({0}) * {1}", "sqrt({0}) + {1}"})),
                     loaded, other);
}

Place Writer::place(const Axes &axes, bool mayCollide) {
  std::vector<Subscript> subscripts;
  bool mayScatter = true, isCovered = !scope.isPartial && !mayCollide;
  auto addAxis = [&](const Index &index) {
    subscripts.push_back(writeAt(index, mayCollide, mayScatter));
    isCovered &= subscripts.back().text == plainly(index).text && subscripts.back().view.empty();
  };
  for (const Index &index : scope.indices) {
    bool isNeeded = index.isParallel && !mayCollide;
    if (std::ranges::count(axes, index.name, &Index::name) > 0 ||
        std::ranges::count(axes, index.name, &Index::owner) > 0 ||
        (!isNeeded &&
         (subscripts.size() + axes.size() >= mostAxes || choose.chance(mayCollide ? 50 : 15))))
      continue;
    if (index.length == 0) {
      addAxis(index);
    } else {
      subscripts.push_back({index.name + ".index", fixed(index.trips)});
      isCovered = false;
    }
  }
  std::ranges::for_each(axes, addAxis);
  if (subscripts.empty())
    subscripts.push_back({"0", fixed(1)});

  // Only its own extent hides how far the last span of a chosen length reaches.
  auto endsAlike = [&](const DraftTensor &tensor) {
    return std::ranges::none_of(axes, &Index::isAuto) ||
           std::ranges::equal(tensor.shape, subscripts, {}, &Extent::text,
                              [](const Subscript &each) { return each.extent.text; });
  };
  std::vector<DraftTensor *> earlier;
  for (DraftTensor *tensor : readable)
    if (tensor->shape.size() == subscripts.size() && endsAlike(*tensor) && !read.contains(tensor) &&
        std::ranges::count(written, tensor) == 0 && !(isLastBlock && tensor->access == "scratch"))
      earlier.push_back(tensor);
  Place place{.axes = axes};
  size_t kind = choose.weighted(
      {40, odd(14), isCovered && !isLastBlock ? 90 : 0, earlier.empty() ? 0 : odd(35)});
  if (kind == 3) {
    place.tensor = choose.oneOf(earlier);
    place.tensor->access = place.tensor->access.empty() ? "inout" : place.tensor->access;
    for (size_t axis = 0; axis < axes.size(); ++axis)
      if (std::string &text = subscripts[subscripts.size() - axes.size() + axis].text; text == ":")
        text = axes[axis].span();
  } else {
    place.tensor =
        &tensor(subscripts, std::array{"out", "inout", "scratch"}[kind], kind == 1 ? nearOne : "");
  }
  for (Index &index : place.axes)
    index.live = kind == 3 ? std::nullopt : std::optional(index.extent.size);
  written.push_back(place.tensor);
  place.text = spell(place.tensor->name, subscripts, {});
  return place;
}

} // namespace raddle::test::smooth
