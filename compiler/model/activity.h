// What the threads of a role can be seen to do. Predicted and recorded timelines share these.
#pragma once

#include <cstdint>
#include <string_view>

namespace raddle {

enum class Activity : uint8_t {
  Arithmetic,
  SpecialFunctions,
  Mma,
  GlobalMemory,
  SharedMemory,
  WaitForData,
  WaitForSlot,
  WaitForMma,
  WaitForOthers,
  WaitForUnit,
};

constexpr bool isWaiting(Activity activity) { return activity >= Activity::WaitForData; }

constexpr std::string_view nameOf(Activity activity) {
  constexpr std::string_view names[] = {
      "arithmetic",      "special functions", "MMA",
      "global memory",   "shared memory",     "wait for data",
      "wait for a slot", "wait for an MMA",   "wait for the others",
      "wait for a unit"};
  return names[static_cast<size_t>(activity)];
}

/// For JSON, and so public.
constexpr std::string_view keyOf(Activity activity) {
  constexpr std::string_view keys[] = {"arithmetic",    "sfu",       "mma",       "global_memory",
                                       "shared_memory", "wait_data", "wait_slot", "wait_mma",
                                       "wait_others",   "wait_unit"};
  return keys[static_cast<size_t>(activity)];
}

} // namespace raddle
