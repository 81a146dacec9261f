// All that `raddle explain` says of a kernel, as plain data. docs/explain.md describes each part.
#pragma once

#include "compiler/model/activity.h"
#include "compiler/model/demand.h"
#include "compiler/target/card.h"
#include "compiler/target/occupancy.h"

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace raddle::explain {

struct Place {
  std::string file;
  unsigned line = 0; ///< 0 where it isn't known.

  auto operator<=>(const Place &) const = default;
};

struct Role {
  std::string name;
  int64_t replicas = 0;
  int64_t warpgroups = 0; ///< Of each replica.
  int64_t registers = 0;  ///< Of each thread.
  int64_t tileRegisters = 0;
};

/// How some warps spend the time of the CTA that has the most to do.
struct ActorTime {
  std::string name;
  int64_t warps = 0;
  std::map<Activity, double> shares;
};

/// Bytes of shared memory, or columns of TMEM.
struct Region {
  std::string name;
  int64_t offset = 0;
  int64_t size = 0;
  int64_t stages = 1;
  std::string contents;
};

/// An innermost loop of the source, over all the roles that have a part in it.
struct Loop {
  Place place;
  bool isWorkItem = false; ///< The kernel has no loop but that over its work items.
  double iterations = 0;   ///< In a CTA, on average.
  PerUnit cycles;          ///< The cycles of each of an SM's units that one iteration needs.
  std::optional<double> period;
};

/// All of a launch's loads, or all its stores, of one tensor by one means.
struct Transfer {
  Place place;
  std::string tensor;
  bool isLoad = true;
  bool isTma = false;
  double bytes = 0;
  double memoryBytes = 0;
  double straddle = 1; ///< The cache lines that a row touches, over those that it would fill.
  /// The share of the CTA's time that threads spend on copies that TMA could not do.
  double copyingShare = 0;
};

/// A tile that changes threads, or goes to shared memory through them.
struct Conversion {
  Place place;
  std::string means;
  double share = 0; ///< Of the time of the warps that do it.
};

struct BankConflict {
  Place place;
  std::string access;
  int64_t ways = 0;
  double share = 0; ///< The share of an SM's time that the conflicts add.
};

/// A stretch of the CTA that has the most to do, in cycles from its start.
struct Timeline {
  struct Bar {
    double begin = 0, end = 0;
    size_t actor = 0;
    std::optional<Unit> unit; ///< Set where it is the unit that is busy, on the actor's behalf.
    Activity activity = Activity::Arithmetic;
    std::string label;
    unsigned line = 0;
  };

  double begin = 0, end = 0;
  std::vector<Bar> bars;
};

/// How long some work takes, and how much of that each unit is busy.
struct Pace {
  double seconds = 0;
  PerUnit busy;

  /// The busiest unit; nothing if even that mostly waits.
  std::optional<Unit> limiter() const;
  /// A unit's name, or "latency".
  std::string_view limiterName() const;
};

/// One parallel block. If it has several rounds, the figures are those of the first.
struct Launch : Pace {
  Place place;
  int64_t rounds = 1;
  double clock = 0;
  double flops = 0;        ///< Of the tensor cores, padding included.
  double instructions = 0; ///< Of single threads, on tiles.
  double memoryBytes = 0;

  std::vector<Role> roles;
  std::vector<ActorTime> actors;
  std::vector<Region> sharedMemory, tmem;
  int64_t sharedCapacity = 0; ///< What a CTA may have.
  SmLimits sm;

  Footprint footprint;
  bool isAssembled = false; ///< Whether its registers are ptxas's count, and not the model's.
  int64_t spilledBytes = 0;
  Occupancy occupancy;
  int64_t ctas = 0, clusterSize = 1, resident = 0;
  std::optional<int64_t> units; ///< Work units; empty if only the GPU can count them.
  bool isPersistent = false;
  double idleShare = 0;

  std::vector<Loop> loops; ///< The one that takes longest comes first.
  std::vector<Transfer> transfers;
  std::vector<Conversion> conversions;
  std::vector<BankConflict> bankConflicts;
  Timeline opening, steadyState;

  double secondsOfAllRounds() const { return seconds * static_cast<double>(rounds); }
  int64_t warpsPerCta() const;
  /// The units in a whole wave. A persistent grid may be a little smaller than the card.
  int64_t unitsAtOnce() const { return units > resident ? std::min(ctas, resident) : resident; }
  std::optional<double> waves() const {
    return units ? std::optional(static_cast<double>(*units) / unitsAtOnce()) : std::nullopt;
  }
  /// The most warps that one SM holds at once.
  int64_t residentWarps(int64_t multiprocessors) const;
  /// How many of a CTA's warps wait for nothing, on average.
  double workingWarps() const;
};

/// A remark of the compiler. Programs read its `id` and `fields`, and people its `text`.
struct Decision {
  using Field = std::variant<int64_t, std::string>;

  Place place;
  std::string id, topic, text;
  std::map<std::string, Field> fields;

  bool operator==(const Decision &) const = default;
};

struct Advice {
  std::string text;
  Place place;
  std::string flags; ///< Where the change is one of parameters or knobs.
  std::optional<double> speedup;
};

struct SourceFile {
  std::string path, text;
};

struct Explanation {
  std::string kernel;
  Card card;
  int64_t multiprocessors = 0;
  std::vector<std::pair<std::string, int64_t>> dimensions;
  std::vector<std::pair<std::string, std::string>> parameters;
  std::map<std::string, std::string> pins; ///< The knobs that the caller, or tuning, has set.
  std::vector<std::string> assumptions;

  std::vector<Launch> launches;
  std::vector<Decision> decisions;
  std::vector<std::string> assemblerNotes;
  std::vector<Advice> advice; ///< The change most likely to help comes first.
  std::vector<SourceFile> sources;

  /// Of the launches together.
  Pace pace() const;
};

/// Other parameters or knobs, with which the model predicts less time.
struct Alternative {
  std::string change; ///< In words: the flags to add, and the pins to remove.
  std::string flags;  ///< The whole configuration.
  double seconds = 0;
};

/// The changes most likely to help, in order: slow paths, the alternative, waste, and general
/// advice for the busiest unit.
std::vector<Advice> advise(const Explanation &explanation,
                           const std::optional<Alternative> &alternative);

std::string toText(const Explanation &explanation);
std::string toJson(const Explanation &explanation);
/// One page that refers to nothing outside itself.
std::string toHtml(const Explanation &explanation);

} // namespace raddle::explain
