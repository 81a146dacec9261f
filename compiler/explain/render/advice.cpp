// The changes that are most likely to make a kernel faster.
#include "compiler/explain/render/wording.h"

#include <fmt/format.h>

#include <algorithm>

namespace raddle::explain {
namespace {

/// A share of the time. Anything smaller is within the model's error.
constexpr double notableShare = 0.1;
constexpr double nearPeak = 0.85;
constexpr int64_t harmlessSpill = 16;

class Adviser {
public:
  explicit Adviser(const Explanation &explanation)
      : explanation(explanation),
        launch(*std::ranges::max_element(explanation.launches, {}, &Launch::secondsOfAllRounds)) {}

  std::vector<Advice> advise(const std::optional<Alternative> &alternative) {
    if (launch.seconds == 0)
      return {};
    findSlowPaths();
    if (alternative) {
      double speedup = explanation.pace().seconds / alternative->seconds;
      all.push_back({fmt::format("{}: the model predicts {}, {:.2f} times as fast",
                                 alternative->change, duration(alternative->seconds), speedup),
                     {},
                     alternative->flags,
                     speedup});
    }
    findWaste();
    if (all.empty() || launch.limiter())
      add(launch.loops.empty() ? launch.place : launch.loops.front().place, "{}", byLimiter());
    return std::move(all);
  }

private:
  template <typename... Values>
  void add(const Place &place, fmt::format_string<Values...> format, Values &&...values) {
    all.push_back({fmt::format(format, std::forward<Values>(values)...), place});
  }

  void findSlowPaths() {
    if (!explanation.assemblerNotes.empty())
      add({}, "choose smaller tiles, since ptxas says {}", explanation.assemblerNotes.front());
    for (const Transfer &transfer : launch.transfers)
      if (transfer.copyingShare >= notableShare && launch.limiter() != Unit::Tensor)
        add(transfer.place, "let TMA load '{}', which threads spend {} of the time copying{}",
            transfer.tensor, percent(transfer.copyingShare), reasonAt(transfer));
    for (const Decision &decision : explanation.decisions)
      if (decision.id == "mma.fma_units" && launch.limiter() != Unit::Hbm)
        add(decision.place, "let the tensor cores take this dot, in tf32 or 16 bits: {}",
            decision.text);
    if (launch.spilledBytes > harmlessSpill)
      add(launch.place,
          "choose smaller tiles: {} bytes of each thread spill, which the prediction "
          "leaves out",
          launch.spilledBytes);
  }

  /// Why threads copy the tensor.
  std::string reasonAt(const Transfer &transfer) const {
    for (const Decision &decision : explanation.decisions)
      if (decision.id == "load.by_threads" &&
          decision.fields.at("tensor") == Decision::Field(transfer.tensor))
        return ": " + std::get<std::string>(decision.fields.at("reason"));
    return "";
  }

  void findWaste() {
    for (const Transfer &transfer : launch.transfers)
      if (transfer.straddle > 1 + notableShare && launch.limiter() == Unit::L2)
        add(transfer.place,
            "pad the rows of '{}' to a multiple of 128 bytes: they straddle cache lines, so that "
            "TMA asks for {:.1f} times as many",
            transfer.tensor, transfer.straddle);
    for (const BankConflict &conflict : launch.bankConflicts)
      if (conflict.share >= notableShare && launch.limiter() != Unit::Hbm)
        add(conflict.place,
            "rearrange less, or in another shape: {} has {}-way bank conflicts, which take {} of "
            "the time",
            conflict.access, conflict.ways, percent(conflict.share));
    if (launch.idleShare >= 2 * notableShare && launch.busy[Unit::Hbm] < nearPeak)
      add(launch.place,
          "make more and smaller work items, or split a long loop among several: the SMs are idle "
          "{} of the time",
          percent(launch.idleShare));
  }

  std::string byLimiter() const {
    if (!launch.limiter())
      return byLatency();
    bool isNearPeak = launch.busy.most() >= nearPeak;
    switch (*launch.limiter()) {
    case Unit::Tensor:
      return isNearPeak ? "only fewer products or narrower operands can help much: the tensor "
                          "cores are near their peak"
                        : "shorten the arithmetic between the products, which keeps the tensor "
                          "cores waiting, or use narrower operands";
    case Unit::Sfu:
      return "take fewer exponentials, divisions and other functions of whole tiles";
    case Unit::Alu:
      return "do less arithmetic on whole tiles: move what is the same across a row, or across "
             "iterations, out of it";
    case Unit::Smem:
      return launch.flops > 0 ? "choose wider products, which read less for each multiplication"
                              : "rearrange tiles less often";
    case Unit::L2:
      return "choose larger tiles, or a cluster that shares its loads";
    case Unit::Hbm:
      break;
    }
    const Transfer &most = *std::ranges::max_element(launch.transfers, {}, &Transfer::memoryBytes);
    return fmt::format("move fewer bytes, by a narrower type or by fusing with a neighbouring "
                       "kernel: '{}' is {} of them",
                       most.tensor, percent(most.memoryBytes / launch.memoryBytes));
  }

  std::string byLatency() const {
    constexpr double briefLaunches = 4;
    if (launch.seconds * launch.clock < briefLaunches * explanation.card.launchLatency)
      return "give each launch more to do, or fuse it with a neighbour: much of its time is its "
             "start and its first loads";
    const std::map<Activity, double> &shares = launch.actors.back().shares;
    auto longest = std::ranges::max_element(shares, {}, [](auto &entry) { return entry.second; });
    if (longest != shares.end() && longest->first == Activity::WaitForData)
      return fmt::format("keep more loads in flight, by larger tiles, more stages or more resident "
                         "CTAs: the warps wait for data {} of the time",
                         percent(longest->second));
    return "give an SM more independent work, by more consumers or more resident CTAs: each warp "
           "waits for its own last result";
  }

  const Explanation &explanation;
  const Launch &launch; ///< The one that takes longest.
  std::vector<Advice> all;
};

} // namespace

std::vector<Advice> advise(const Explanation &explanation,
                           const std::optional<Alternative> &alternative) {
  return explanation.launches.empty() ? std::vector<Advice>()
                                      : Adviser(explanation).advise(alternative);
}

} // namespace raddle::explain
