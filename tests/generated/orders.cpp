// The forms that depend on the order of a line: sorts and scans.
#include "tests/generated/writer.h"

namespace raddle::test {

/// The values or the places of a sort, of its first few, or of its first.
Term Writer::ranked(const Want &want) {
  size_t axis = want.shape.size() - choose.between(1, std::ssize(want.shape));
  int64_t count = want.shape[axis];
  Shape shape = want.shape;
  if (count == 1 || choose.chance(60))
    shape[axis] = std::max(count, extent(elementsOf(shape) / count));
  Type type = choose.chance(60) ? anyType() : RADDLE_F32;
  Term source = term({type == RADDLE_BOOL ? RADDLE_I32 : type, shape,
                      choose.chance(25) ? Leaning::Product : Leaning::Load});
  Bounds places{static_cast<double>(shape[axis])};
  bool ascends = choose.chance(35);
  if (count == 1 && !choose.chance(25))
    return let(RADDLE_I64, want.shape, places,
               fmt::format("arg{}({}, {})", ascends ? "min" : "max", source.text, axis));
  std::string call =
      fmt::format(fmt::runtime(count == shape[axis] ? "sort({0}, {2}{3})" : "topk({}, {}, {}{})"),
                  source.text, count, axis, ascends ? ", ascending = true" : "");
  Term values{draft.fresh("t"), source.type, want.shape, source.bounds};
  Term where{draft.fresh("t"), RADDLE_I64, want.shape, places};
  draft.line(fmt::format("let {}, {} = {}", values.text, where.text, call));
  size_t form = choose.weighted({35, 35, 30});
  if (form == 2)
    return combine('+', cast(values, RADDLE_F32), cast(where, RADDLE_F32), false);
  return form == 0 ? values : where;
}

/// A scan by a built-in function, by one that doesn't commute, or of two tiles.
Term Writer::scanned(const Want &want) {
  Type type = choose.oneOf({RADDLE_F32, RADDLE_I32, RADDLE_I64});
  size_t axis = choose.between(0, std::ssize(want.shape) - 1);
  auto count = static_cast<double>(want.shape[axis]);
  Term source = tame(term({type, want.shape}), stepsOf(RADDLE_F32) / count);
  auto define = [&](std::string_view definition) {
    std::string name = draft.fresh("join");
    draft.definitions.push_back(fmt::format("fn {}{}", name, definition));
    return name;
  };
  size_t form = choose.weighted({35, 30, 35});
  if (form < 2)
    return let(type, want.shape, source.bounds,
               fmt::format("scan({}, {}, {})", source.text, axis,
                           form == 0 ? choose.oneOf({"max", "min"})
                                     : define("(a, b) { return where(b != 0, b, a) }")));
  Term factors = tame(term({type, want.shape}), 1);
  return let(type, want.shape, times(count, source.bounds),
             fmt::format("scan([{}, {}], {}, {})[1]", factors.text, source.text, axis,
                         define("(a1, b1, a2, b2) { return a1 * a2, b1 * a2 + b2 }")));
}

} // namespace raddle::test
