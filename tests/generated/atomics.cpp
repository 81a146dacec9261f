// Atomic updates, used only in ways that leave no trace of their order.
#include "tests/generated/writer.h"

namespace raddle::test {

void Writer::addAtomically(const Shape &shape) {
  Type type = choose.oneOf(
      {RADDLE_I32, RADDLE_I64, RADDLE_F32, RADDLE_F32, RADDLE_F16, RADDLE_BF16, RADDLE_U32});
  // A scatter whose indices may collide can send all of an axis to one element.
  auto count = static_cast<double>(trips());
  auto longest = static_cast<double>(shape.empty() ? 1 : std::ranges::max(shape));
  if (count >= stepsOf(type) - 3 || (draft.isInvariant && factsOf(type).isFloat))
    type = RADDLE_I32;
  bool mayCollide = count * longest < stepsOf(type) - 3;
  count *= mayCollide ? longest : 1;
  Term value = tame(term({type, shape, Leaning::Product}), (stepsOf(type) - 3) / count);
  Place target = choose.part("place", [&] { return place(type, shape, mayCollide); });
  draft.line(fmt::format("{} += {}", target.text, value.text));
  target.tensor->bounds = times(count, value.bounds) + fill(*target.tensor);
  written.push_back(target.tensor);
}

Type Writer::fetchedType() {
  return choose.oneOf({RADDLE_I32, RADDLE_F32, RADDLE_U32, RADDLE_I64});
}

/// Work items share the elements. They keep an extreme, or draw tickets, whose sum is fixed.
void Writer::fetchShared(const Shape &shape) {
  Type type = fetchedType();
  if (!choose.chance(35)) {
    Term value = term({type, shape, choose.chance(40) ? Leaning::Product : Leaning::None});
    Place target = choose.part("place", [&] { return place(type, shape, true); });
    draft.line(
        fmt::format("fetch_{}({}, {})", choose.oneOf({"max", "min"}), target.text, value.text));
    target.tensor->bounds = value.bounds | fill(*target.tensor);
    return written.push_back(target.tensor);
  }
  Place counters = choose.part("place", [&] { return place(type, shape, true); });
  fill(*counters.tensor);
  std::string tickets = fmt::format("i64(fetch_add({}, 1))", counters.text);
  if (!shape.empty())
    tickets = fmt::format("sum(reshape({}, {}), 0)[0]", tickets, elementsOf(shape));
  DraftTensor &total = draft.add({draft.fresh("c"), RADDLE_I64, {fixed(1)}});
  fill(total);
  draft.line(fmt::format("{}[0] += {}", total.name, tickets));
}

/// The old values of elements that no other work item updates.
Term Writer::fetched(const Want &want) {
  Type type = fetchedType();
  auto count = static_cast<double>(trips());
  Term value = tame(broadcastable({type, want.shape}), stepsOf(type) / (2 * count));
  Place target = choose.part("place", [&] { return place(type, want.shape, false); });
  return let(type, want.shape, times(count, value.bounds) + fill(*target.tensor),
             fmt::format("fetch_{}({}, {})", choose.oneOf({"add", "add", "max", "min"}),
                         target.text, value.text));
}

} // namespace raddle::test
