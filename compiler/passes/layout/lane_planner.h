// Routes bytes among the lanes of a warp, in few shuffles.
#pragma once

#include "dialects/sched/lane_program.h"
#include "dialects/sched/register_layout.h"

#include <array>

namespace raddle {

constexpr int64_t wordBytes = 4;

/// One lane's copy of an input word.
struct WordSource {
  int64_t lane = 0;
  int64_t word = 0;

  bool operator==(const WordSource &) const = default;
};

struct ByteSource {
  WordSource word;
  int64_t byte = 0;
};

/// Where each lane gets each byte of one result word, unless any will do.
using WordNeeds = std::array<std::array<std::optional<ByteSource>, wordBytes>, sched::warpSize>;

/// A program that makes these words of `inputWords` inputs, unless they are too entangled for one.
std::optional<sched::LaneProgram> planLanes(llvm::ArrayRef<WordNeeds> needs, int64_t inputWords);

} // namespace raddle
