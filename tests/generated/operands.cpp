// The ways in which a matrix reaches a dot, other than by a plain load.
#include "tests/generated/writer.h"

namespace raddle::test {

/// Mostly a plain load.
Term Writer::operand(Type type, Shape shape) {
  return choose.part("operand", [&] {
    Want want{type, std::move(shape), Leaning::Load};
    switch (choose.weighted({isWide ? 160 : 66, 22, 4, mayUpdate(want) ? 4 : 0, 4})) {
    case 0:
      return cast(load(want), type);
    case 1:
      return cast(picked(want), type);
    case 2:
      return widened(want);
    case 3:
      return updated(want);
    default:
      return term(want);
    }
  });
}

/// A matrix whose rows, as it is stored, are gathered, paged or masked.
Term Writer::picked(const Want &want) {
  bool isTransposed = choose.chance(want.leaning == Leaning::Load ? 45 : 12);
  Shape shape = isTransposed ? Shape{want.shape[1], want.shape[0]} : want.shape;
  size_t form = choose.weighted({40, 25, 15, 20});
  Want stored{want.type, shape, form < 2 ? Leaning::Gather : Leaning::None};
  bool isReshaped = form == 1 || form == 2;
  if (isReshaped) {
    Shape sizes;
    for (int64_t size = 1; size <= shape[0]; ++size)
      if (shape[0] % size == 0)
        sizes.push_back(size);
    int64_t page = choose.oneOf(sizes);
    stored.shape = {shape[0] / page, page, shape[1]};
  }
  Term rows = choose.part("load", [&] { return loadAsStored(stored); });
  if (isReshaped)
    rows = let(rows.type, shape, rows.bounds,
               fmt::format("reshape({}, {})", rows.text, fmt::join(shape, ", ")));
  if (rows.type != RADDLE_E8M0 && rows.type != RADDLE_BOOL && (form == 3 || choose.chance(15)))
    rows = let(rows.type, shape, rows.bounds,
               fmt::format("where({}, {}, {}(0))", lineMask({shape[0], 1}), rows.text, rows.type));
  return isTransposed ? let(rows.type, want.shape, rows.bounds, rows.text + ".T") : rows;
}

/// Weights stored as bytes.
Term Writer::widened(const Want &want) {
  Type bytes = choose.oneOf({RADDLE_I8, RADDLE_U8});
  Term stored = load(want.with({want.shape[1], want.shape[0]}).as(bytes));
  Term wide = cast(stored, want.type);
  return let(want.type, want.shape, wide.bounds, wide.text + ".T");
}

/// A right operand, which may be quantized.
Term Writer::weights(Type type, Shape shape) {
  if (!factsOf(type).isFloat)
    return operand(partnerOf(type), shape);
  return choose.part("weights", [&] {
    return choose.chance(isWide ? 4 : 20) ? cast(decoded({type, shape}), type)
                                          : operand(type, shape);
  });
}

/// Weights stored as codes, with a scale and perhaps a zero for each group along the depth.
Term Writer::decoded(const Want &want) {
  int64_t length = want.shape[0], width = want.shape[1];
  auto [along, end] = movingSpan(length);
  std::optional<Index> index = spanInScope(width, {along});
  std::string across = index ? index->name : fmt::format("span(0, {})", width);
  Extent outputs = index ? index->end : fixed(width);

  Type code = choose.oneOf({RADDLE_U4, RADDLE_U4, RADDLE_U4, RADDLE_I4, RADDLE_E2M1, RADDLE_I8});
  DraftTensor &stored = input(code, {suiting(code, outputs), suiting(code, end)}, 15);
  std::string codes = fmt::format("{}[{}, {}]", stored.name, across, along);
  if (choose.chance(length % 32 == 0 ? 60 : 0))
    codes = fmt::format("from_operand_order({})",
                        choose.chance(10) ? fmt::format("to_operand_order({})", codes) : codes);

  Shape groups{length};
  for (int64_t size : {8, 16, 32, 64, 128})
    if (length % size == 0)
      groups.push_back(size);
  int64_t group = choose.oneOf(groups);
  Extent count = sized(std::max<int64_t>((end.size + group - 1) / group, 1));
  auto spread = [&](Type type, double reach) {
    DraftTensor &tensor = input(type, {suiting(type, count), suiting(type, outputs)}, reach);
    return let(type, {width, length}, tensor.bounds,
               fmt::format("repeat({}[span({}.start / {}, {}), {}].T, {}, 1)", tensor.name, along,
                           group, length / group, across, group));
  };

  // In f32 the product may need rounding; in 16 bits it is kept exact.
  Type half = want.type == RADDLE_F16 ? RADDLE_F16 : RADDLE_BF16;
  Type working = choose.chance(40) ? RADDLE_F32 : half;
  Term scales = spread(half, working == RADDLE_F32 && choose.chance(30) ? 19 : 3);
  Bounds bounds = stored.bounds;
  std::string centred = fmt::format("{}({})", working, codes);
  if (code != RADDLE_E2M1 && choose.chance(70)) {
    Term zeros = spread(choose.oneOf({RADDLE_U4, RADDLE_I8}), 15);
    bounds = bounds + zeros.bounds;
    centred =
        fmt::format(fmt::runtime(choose.chance(50) ? "{0}({1} - {2})" : "({0}({1}) - {0}({2}))"),
                    working, codes, zeros.text);
  }
  return let(half, want.shape, afterCast(bounds * scales.bounds, half),
             fmt::format("{}({} * {}({})).T", half, centred, working, scales.text));
}

/// A span of this length: one in scope, or one that moves with the innermost index.
std::pair<std::string, Extent> Writer::movingSpan(int64_t length) {
  if (std::optional<Index> index = spanInScope(length))
    return {index->name, index->end};
  const Index &inner = scope.indices.back();
  return {fmt::format("span({} * {}, {})", inner.ordinal(), length, length),
          sized(inner.trips * length)};
}

/// A row or a column of labels from 0 to 2, which may come in long runs.
std::string Writer::labels(const Shape &shape) {
  return choose.part("labels", [&] {
    auto [span, end] = movingSpan(elementsOf(shape));
    bool hasRuns = choose.chance(50);
    std::string name = table(end, hasRuns ? "from=0 to=1 order=ascending" : "from=0 to=2", 2).name;
    return fmt::format(fmt::runtime(shape[1] == 1 ? "{}[{}, None]{}" : "{}[None, {}]{}"), name,
                       span, hasRuns ? " / 40 % 3" : "");
  });
}

/// A row or a column of bools that depend on data.
std::string Writer::lineMask(const Shape &shape) {
  return choose.part("mask", [&] {
    size_t form = choose.weighted({55, 25, 10, 10});
    if (form == 0)
      return labels(shape) + " != 1";
    if (form == 2)
      return cast(loadAsStored({RADDLE_BOOL, shape}), RADDLE_BOOL).text;
    if (form == 3)
      return term({RADDLE_BOOL, shape}).text;
    auto [span, end] = movingSpan(elementsOf(shape));
    std::string data = fmt::format("from=-1 to={}", end.size);
    return fmt::format("{}({}) < {}[0]", shape[1] == 1 ? "rows" : "cols", span,
                       table(fixed(1), data, end.size).name);
  });
}

/// Indices from a table. Some lie outside the `rows`, on either side, and some far outside.
std::string Writer::gatherIndex(const std::string &along, const Extent &count, const Extent &rows) {
  std::string data = fmt::format("from=-2 to={}", rows.size + 1);
  constexpr std::array patterns{"{0}", "{0} * 2 - 3", "where({0} % 5 > 0, {0}, -1)",
                                "{0} + {0} % 3 / 2 * 4294967296", "{0} - {0} % 3 / 2 * 2147483648"};
  std::string entries = fmt::format("{}[{}]", table(count, data, rows.size + 2).name, along);
  return fmt::format(fmt::runtime(patterns[choose.weighted({70, 8, 8, 7, 7})]), entries);
}

} // namespace raddle::test
