// An mbarrier: phases that end when their arrivals and their bytes are all in.
#pragma once

#include "simulator/machine/report.h"
#include "simulator/machine/timeline.h"

namespace raddle::simulator {

class MBarrier {
public:
  /// `copies` is the agent that stands for the TMA copies that signal it.
  MBarrier(const Reporter &reporter, uint32_t address, Agent copies)
      : reporter(reporter), address(address), copies(copies) {}

  void initialize(uint32_t count, const Site &site, Event event);
  void invalidate() { valid = false; }

  void checkValid(const Site &site) const;
  /// Checks that the barrier's initialization happens before `clock`.
  void checkUsable(const Site &site, const Clock &clock) const;
  /// Checks that it is visible to TMA too.
  void checkFenced(const Site &site, const Clock &clock) const;

  void arrive(uint32_t count, const Clock &released, const Site &site);
  /// Makes the current phase await that many more arrivals.
  void expectArrivals(uint32_t count, const Site &site);
  /// Raises or lowers the bytes that the current phase still awaits.
  void expectBytes(int64_t bytes, const Site &site);

  /// The event of a copy that completes now: the end of the current phase.
  Event copyEvent() const { return {copies, phasesEver + 1}; }

  uint32_t phase() const { return currentPhase; }
  /// What a wait for the last finished phase acquires.
  const Clock &finished() const { return finishedClock; }

  /// What the current phase lacks.
  std::string describe() const;

private:
  bool initFenced(const Clock &clock) const;
  void finishPhaseIfComplete();
  [[noreturn]] void failAgainstInit(Fault fault, const char *what, const Site &site) const;

  const Reporter &reporter;
  uint32_t address;
  Agent copies;

  bool valid = false;
  Site initSite;
  Event initEvent;

  uint32_t expectedArrivals = 0;
  uint32_t pendingArrivals = 0;
  int64_t pendingBytes = 0;
  uint32_t currentPhase = 0;
  Epoch phasesEver = 0; ///< Unlike `currentPhase`, not reset by a new initialization.
  Clock arrivedClock;
  Clock finishedClock;
};

} // namespace raddle::simulator
