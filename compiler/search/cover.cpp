#include "compiler/search/cover.h"

namespace raddle::jit {
namespace {

/// A smaller gain isn't worth a compilation.
constexpr double leastGain = 0.004;
/// Of a launch that no candidate of the set can run.
constexpr double worstRegret = 100;

class Coverer {
public:
  explicit Coverer(llvm::ArrayRef<Cycles> candidates)
      : candidates(candidates), fastest(envelopeOf(llvm::to_vector(llvm::seq(candidates.size())))) {
  }

  /// The candidate that adds most to the set, and the loss with it.
  std::pair<double, size_t> bestAddition(llvm::ArrayRef<size_t> set) const {
    Cycles envelope = envelopeOf(set);
    std::pair<double, size_t> best(INFINITY, 0);
    for (auto [position, cycles] : llvm::enumerate(candidates))
      best = std::min(best, {lossOf(envelope, cycles), position});
    return best;
  }

  double lossOf(llvm::ArrayRef<size_t> set) const {
    Cycles envelope = envelopeOf(set);
    return lossOf(envelope, envelope);
  }

private:
  Cycles envelopeOf(llvm::ArrayRef<size_t> set) const {
    Cycles envelope(candidates.front().size(), INFINITY);
    for (size_t member : set)
      for (auto [least, own] : llvm::zip(envelope, candidates[member]))
        least = std::min(least, own);
    return envelope;
  }

  /// The root of the mean square of the regrets, so that one bad launch counts for much.
  double lossOf(const Cycles &a, const Cycles &b) const {
    double sum = 0;
    for (size_t launch = 0; launch < fastest.size(); ++launch) {
      double regret = (std::min(a[launch], b[launch]) + 1) / (fastest[launch] + 1);
      sum += std::isinf(fastest[launch]) ? 1 : std::min(regret * regret, worstRegret);
    }
    return std::sqrt(sum / static_cast<double>(fastest.size()));
  }

  llvm::ArrayRef<Cycles> candidates;
  Cycles fastest;
};

} // namespace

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
