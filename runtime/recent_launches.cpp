#include "runtime/recent_launches.h"

#include <bit>

namespace raddle::runtime {
namespace {

/// Visits the value's words in a slot's key. The value isn't checked yet, but a malformed one
/// matches no prepared launch.
void forEachWord(const raddle_value &value, auto &visit) {
  visit(value.kind);
  if (value.kind == RADDLE_VALUE_INTEGER || value.kind == RADDLE_VALUE_REAL)
    visit(value.kind == RADDLE_VALUE_REAL ? std::bit_cast<int64_t>(value.real) : value.integer);
  if (value.kind != RADDLE_VALUE_TENSOR)
    return;
  auto [data, type, rank, shape, strides] = value.tensor;
  visit(int64_t{rank} << 32 | static_cast<uint32_t>(type));
  visit(reinterpret_cast<uintptr_t>(data) % vectorBytes << 2 | !shape << 1 | !strides);
  if (!shape || rank > maxRank)
    return;
  for (int32_t axis = 0; axis < rank; ++axis) {
    visit(shape[axis]);
    if (strides)
      visit(strides[axis]);
  }
}

} // namespace

RecentLaunches::Lease::Lease(RecentLaunches &recent, const Device *device,
                             std::span<const raddle_value> values,
                             const raddle_launch_options &options) {
  auto forEachKeyWord = [&, generation = recent.generation.load()](auto visit) {
    visit(generation);
    visit(reinterpret_cast<intptr_t>(device));
    visit(int64_t{options.max_sms} << 1 | !options.workspace);
    for (const raddle_value &value : values)
      forEachWord(value, visit);
  };
  size_t length = 0;
  forEachKeyWord([&](int64_t word) {
    hash = (std::rotl(hash, 5) ^ word) * 0x9e3779b97f4a7c15;
    ++length;
  });

  notes = recent.notes[hash >> (64 - pairBits)];
  Slot &candidate = recent.slots[hash >> (64 - slotBits)];
  if (candidate.taken.test_and_set(std::memory_order_acquire))
    return;
  slot.reset(&candidate);
  bool isSame = slot->key.size() == length;
  slot->key.resize(length);
  forEachKeyWord([&, next = slot->key.data()](int64_t word) mutable {
    isSame &= std::exchange(*next++, word) == word;
  });
  slot->launch.isReady &= isSame;
}

} // namespace raddle::runtime
