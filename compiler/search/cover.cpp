#include "compiler/search/cover.h"

namespace raddle::jit {
namespace {

/// A smaller gain isn't worth a compilation.
constexpr double leastGain = 0.001;
/// Of a launch that no candidate of the set can run.
constexpr double worstLoss = 1e4;

class Coverer {
public:
  explicit Coverer(llvm::ArrayRef<Cycles> candidates)
      : candidates(candidates), fastest(envelopeOf(candidates)) {}

  /// The candidate that adds most to the set, and the loss with it.
  std::pair<double, size_t> bestAddition(llvm::ArrayRef<size_t> set) const {
    Cycles envelope = envelopeOfSet(set);
    std::pair<double, size_t> best(INFINITY, 0);
    for (auto [position, cycles] : llvm::enumerate(candidates))
      best = std::min(best, {lossOf(envelope, cycles), position});
    return best;
  }

  double lossOf(llvm::ArrayRef<size_t> set) const {
    Cycles envelope = envelopeOfSet(set);
    return lossOf(envelope, envelope);
  }

private:
  Cycles envelopeOfSet(llvm::ArrayRef<size_t> set) const {
    Cycles envelope(fastest.size(), INFINITY);
    for (size_t member : set)
      lowerTo(envelope, candidates[member]);
    return envelope;
  }

  /// The mean of the regrets, in which a large one counts for more than its size.
  double lossOf(const Cycles &a, const Cycles &b) const {
    constexpr double countsTwice = 0.07;
    double sum = 0;
    for (size_t launch = 0; launch < fastest.size(); ++launch) {
      double regret = (std::min(a[launch], b[launch]) + 1) / (fastest[launch] + 1) - 1;
      if (!std::isinf(fastest[launch]))
        sum += std::min(regret * (1 + regret / countsTwice), worstLoss);
    }
    return sum / static_cast<double>(fastest.size());
  }

  llvm::ArrayRef<Cycles> candidates;
  Cycles fastest;
};

} // namespace

Cycles envelopeOf(llvm::ArrayRef<Cycles> candidates) {
  Cycles envelope = candidates.front();
  for (const Cycles &cycles : candidates)
    lowerTo(envelope, cycles);
  return envelope;
}

void lowerTo(Cycles &envelope, const Cycles &cycles) {
  for (auto [least, own] : llvm::zip(envelope, cycles))
    least = std::min(least, own);
}

std::vector<size_t> cover(llvm::ArrayRef<Cycles> candidates, size_t most,
                          std::optional<size_t> kept) {
  std::vector<size_t> set;
  if (kept)
    set.push_back(*kept);
  if (candidates.empty())
    return set;
  Coverer coverer(candidates);
  while (set.size() < most) {
    auto [loss, best] = coverer.bestAddition(set);
    if (loss > coverer.lossOf(set) - leastGain)
      break;
    set.push_back(best);
    // The first picks were compromises, which the later ones make needless.
    for (size_t place : llvm::seq<size_t>(kept.has_value(), set.size() - 1)) {
      set.erase(set.begin() + static_cast<ptrdiff_t>(place));
      set.insert(set.begin() + static_cast<ptrdiff_t>(place), coverer.bestAddition(set).second);
    }
  }
  return set;
}

} // namespace raddle::jit
