// The text of fault reports: the warp, the source line and the place in memory.
#pragma once

#include "simulator/machine/kernel.h"

namespace raddle::simulator {

enum class Fault : uint8_t {
  Deadlock,
  Race,
  MissingFence,
  RegisterInFlight,
  Uninitialized,
  OutOfBounds,
  Misaligned,
  RegisterBudget,
  BarrierMisuse,
  EarlyExit,
  InvalidOperation,
  Trap,
};

/// Ends the launch. The message starts with the kind of fault.
[[noreturn]] void fail(Fault fault, const std::string &details);

/// A warp at a statement. Warps are numbered across the cluster.
struct Site {
  const ptx::Statement *statement = nullptr;
  int32_t warp = 0;
};

struct TmemAddress;

class Reporter {
public:
  Reporter(const Grid &grid, int64_t firstCta) : grid(grid), firstCta(firstCta) {}

  /// `gemm.tile:12:5 (PTX line 340: bar.sync)`
  std::string describe(const ptx::Statement &statement) const;
  /// `consumer (block 2, warps 4-7) at gemm.tile:12:5 (…)`, for `count` warps from the site's.
  std::string describe(const Site &site, int32_t count = 1) const;
  /// `byte 256 of buffer 'a' (shared address 1280)`
  std::string describeShared(uint32_t address) const;
  /// `barrier 'a_full'[2]`
  std::string describeMBarrier(uint32_t address) const;
  /// `lane 32, column 128 of tensor memory`
  std::string describeTmem(TmemAddress address) const;
  std::string describe(const Origin &origin) const;

  /// Empty where the warp has none.
  std::string_view roleOf(int32_t warp) const;

  /// Ends the launch for what happened at that site.
  [[noreturn]] void fail(Fault fault, const std::string &what, const Site &site) const;

private:
  std::string describe(const ptx::SourceLine &source) const;

  const Grid &grid;
  int64_t firstCta;
};

} // namespace raddle::simulator
