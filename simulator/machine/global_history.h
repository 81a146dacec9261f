// A launch's accesses to global memory, as far as they are needed to find its races.
#pragma once

#include "simulator/machine/report.h"
#include "simulator/machine/timeline.h"

#include <mutex>
#include <optional>
#include <unordered_map>

namespace raddle::simulator {

/// What one instruction of a warp, or one TMA copy, does within a line of global memory.
struct GlobalAccess {
  enum class Kind : uint8_t {
    Load,
    NonCoherentLoad,
    CopyLoad, ///< Of a `cp.async`: it ends late, but isn't in the async proxy.
    AsyncLoad,
    Store,
    AsyncStore,
    Atomic, ///< Unlike a reduction, it returns the old value.
    Reduction,
    BitReduction, ///< `red.and` or `red.or`, which is how half a byte is stored.
    AsyncReduction,
  };
  static constexpr uint32_t lineBytes = 64;
  static constexpr int8_t severalLanes = INT8_MAX;

  uint64_t bytes = 0; ///< A mask of those in the line.
  const ptx::Statement *statement = nullptr;
  Event event; ///< A clock that covers this is after the access.
  uint32_t cta = 0;
  uint32_t repetition = 0; ///< How often its warp had come to the statement before.
  uint8_t warp = 0;        ///< In the CTA.
  Kind kind : 4 = Kind::Load;
  Scope scope : 4 = Scope::None;
  /// Consecutive lanes touch `width` bytes each, as if `firstLane` had the start of the line.
  uint8_t width = 1;
  int8_t firstLane = severalLanes;

  bool writes() const { return kind >= Kind::Store; }
  bool updates() const { return kind >= Kind::Atomic; }
  bool async() const {
    return kind == Kind::AsyncLoad || kind == Kind::AsyncStore || kind == Kind::AsyncReduction;
  }
  bool strong() const { return scope != Scope::None; }
  /// Whether what follows it is ordered after the strong writes that it saw.
  bool observes() const { return strong() && (kind == Kind::Load || kind == Kind::Atomic); }
  int32_t laneAt(int32_t byte) const { return firstLane + byte / width; }
};

/// All threads of a launch may call it at once.
class GlobalHistory {
public:
  explicit GlobalHistory(const Grid &grid) : grid(grid), inputs(grid.memory.regions().size()) {}

  /// Checks that every earlier access that conflicts with this one happens before `clock`. Then
  /// remembers it. `line` is the address of the line.
  void add(uint64_t line, GlobalAccess access, const Clock &clock);

  /// Nothing in the launch can race on a read-only region, so it keeps only one read of each.
  void addInput(const GlobalMemory::Region &region, const GlobalAccess &access);

  /// Checks an access by a later launch that hasn't waited for this one, which has ended.
  void checkEarly(uint64_t line, const GlobalAccess &access, const Grid &later) const;

private:
  static constexpr uint64_t pageBytes = 4096;
  using Line = std::vector<GlobalAccess>; ///< Oldest first.
  using Page = std::array<Line, pageBytes / GlobalAccess::lineBytes>;

  struct Shard {
    std::mutex mutex;
    std::unordered_map<uint64_t, Page> pages;
  };
  struct Input {
    std::once_flag once;
    std::optional<GlobalAccess> read;
  };

  /// The bytes of `common` in which `earlier` happens before `later`.
  uint64_t orderedBytes(const GlobalAccess &earlier, const GlobalAccess &later, uint64_t common,
                        const Clock &clock) const;
  bool morallyStrong(const GlobalAccess &a, const GlobalAccess &b) const;
  void check(uint64_t line, const GlobalAccess &earlier, const GlobalAccess &later,
             uint64_t ordered, const Clock &clock) const;
  int64_t clusterOf(const GlobalAccess &access) const { return access.cta / grid.clusterSize; }

  const Grid &grid;
  std::array<Shard, 61> shards; ///< A prime number, since rows are often a power of two apart.
  std::vector<Input> inputs;    ///< By region.
};

} // namespace raddle::simulator
