// A decoded entry point, and one launch of it.
#pragma once

#include "simulator/machine/global_memory.h"
#include "simulator/machine/options.h"
#include "simulator/machine/value.h"

#include <functional>

namespace raddle::simulator {

class Warp;

enum class Flow : uint8_t {
  Next,
  Again,   ///< The instruction has done its first part, and is to be executed again.
  Blocked, ///< The instruction is to be tried again.
  Jumped,  ///< The instruction has moved or ended its lanes.
};

/// Executes an instruction on those lanes, of which there is at least one.
using Action = std::function<Flow(Warp &, LaneMask)>;

struct Instruction {
  const ptx::Statement *statement = nullptr;
  Action action;

  bool collective = false; ///< Waits for the lanes in `members`, or for all where there is none.
  ptx::RegisterId members = ptx::noRegister;
  bool polls = false; ///< It is a strong read that may be of global memory.

  enum class Exit : uint8_t { No, Normally, Abnormally };
  Exit exit = Exit::No;
  std::vector<int32_t> targets;
  int32_t reconvergence = 0; ///< Where lanes that part here meet again.
};

struct Kernel {
  const ptx::Module &module;
  const ptx::Entry &entry;
  std::vector<Instruction> instructions; ///< The last one exits.
  bool polls = false;                    ///< Whether any instruction polls.
};

/// What all clusters of a launch share.
struct Grid {
  const Kernel &kernel;
  int64_t ctas = 0;
  int32_t threads = 0;
  int32_t clusterSize = 1;
  uint32_t dynamicSharedBytes = 0;
  std::vector<std::byte> parameters;
  GlobalMemory memory;
  uint64_t seed = 0;
  Options options;

  int32_t warpsPerCta() const { return (threads + warpSize - 1) / warpSize; }
};

} // namespace raddle::simulator
