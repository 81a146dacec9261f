// A warp's registers, and the checks against using those of an MMA or a TMEM load in flight.
#pragma once

#include "simulator/machine/timeline.h"

namespace raddle::simulator {

class Warp;
using ptx::RegisterId;

/// Whether a special register such as %tid.x is known here.
bool isSpecialRegister(std::string_view name);

class RegisterFile {
public:
  explicit RegisterFile(const Warp &warp);

  const Value &read(RegisterId id) {
    Slot &slot = at(id);
    if (inFlight(slot.result))
      failInFlight(id, "read", slot.result);
    slot.fencesAtRead = mmaFences;
    return slot.value;
  }

  /// Reads a value that mustn't depend on uninitialized data, since it reaches `use`.
  const Lanes &readDefined(RegisterId id, LaneMask lanes, const char *use);
  /// Likewise, and the lanes must agree.
  uint64_t readUniform(RegisterId id, LaneMask lanes, const char *use);

  /// Does nothing for noRegister. `twin` counts only with an origin.
  void write(RegisterId id, LaneMask lanes, const Lanes &real, const Lanes &twin, Origin origin);
  void write(RegisterId id, LaneMask lanes, const Lanes &real) { write(id, lanes, real, real, {}); }

  /// Writes what `fill(world, result)` computes from values whose junk has that origin.
  template <typename Fill>
  void compute(RegisterId id, LaneMask lanes, Origin origin, Fill fill) {
    Lanes real, twin;
    fill(World::Real, real);
    if (origin)
      fill(World::Twin, twin);
    write(id, lanes, real, origin ? twin : real, origin);
  }

  /// A plain move. ptxas gives both one physical register, so a result in flight moves along.
  void move(RegisterId to, RegisterId from, LaneMask lanes);

  // An MMA's result is in its registers at once, but any use of them is a fault until a wait has
  // retired its group. So every MMA is checked as if it completed as late as possible.

  /// Marks a register as the input of the MMA being issued.
  const Value &lendOperand(RegisterId id);
  /// The accumulator of the MMA being issued, which may be in flight if the shapes are the same.
  const Value &readAccumulator(RegisterId id, int32_t shape);
  void writeAccumulator(RegisterId id, int32_t shape, const Lanes &real, const Lanes &twin,
                        Origin origin);

  void fenceMmas() { ++mmaFences; }
  void commitMmas() { ++committedGroups; }
  /// Retires all but the latest `pending` groups, and returns the last one retired.
  Epoch awaitMmas(uint32_t pending);
  /// The group that an MMA issued now belongs to.
  Epoch openGroup() const { return committedGroups + 1; }

  // No target has both WGMMA and TMEM, so TMEM loads reuse the groups of MMAs.

  void markLoading(RegisterId id);
  void awaitLoads() { retiredGroups = ++committedGroups; }

private:
  struct MmaUse {
    const ptx::Statement *mma = nullptr;
    Epoch group = 0;
  };

  struct Slot {
    Value value;
    MmaUse result;          ///< The last MMA that writes this value.
    MmaUse operand;         ///< The last MMA that reads this register as A.
    int32_t shape = 0;      ///< Of `result`.
    bool movedAway = false; ///< Another register has taken over as the accumulator.
    /// How many `wgmma.fence`s had passed at the last ordinary access of each kind.
    uint32_t fencesAtRead = 0;
    uint32_t fencesAtWrite = 0;
  };

  Slot &at(RegisterId id) { return slots[id] ? *slots[id] : create(id); }
  Slot &create(RegisterId id);
  bool inFlight(const MmaUse &use) const { return use.group > retiredGroups; }
  void checkWritable(RegisterId id, LaneMask lanes, const Lanes &real, bool continuesChain);
  void checkFenced(RegisterId id, const char *access, uint32_t fencesThen) const;
  void store(RegisterId id, LaneMask lanes, const Lanes &real, const Lanes &twin, Origin origin);
  [[noreturn]] void failInFlight(RegisterId id, const char *verb, const MmaUse &use) const;

  const Warp &warp;
  const std::vector<ptx::Register> &declarations;
  /// Made on first use: a role touches few of a kernel's virtual registers.
  std::vector<std::unique_ptr<Slot>> slots;
  uint32_t mmaFences = 0;
  Epoch committedGroups = 0;
  Epoch retiredGroups = 0;
};

} // namespace raddle::simulator
