// Detects a warp that polls global memory without making progress.
#pragma once

#include <cstdint>
#include <map>
#include <unordered_set>
#include <utility>

namespace raddle::simulator {

class Polls {
public:
  /// Notes a strong read. Returns whether the same one has been made since memory last changed.
  /// `changes` counts the launch's changes.
  bool repeats(int32_t warp, uint64_t fingerprint, uint64_t changes) {
    if (std::exchange(changesSeen, changes) != changes)
      made = {};
    if (made.insert(fingerprint).second) {
      noteProgress();
      return false;
    }
    ++futile[warp];
    return true;
  }

  void noteProgress() { futile.clear(); }

  /// Whether the warp now counts as blocked. The limit is high, since a loop may give up by itself.
  bool exhausted(int32_t warp) const { return futile.at(warp) > maxFutile; }

private:
  static constexpr uint64_t maxFutile = 10'000;

  std::unordered_set<uint64_t> made;
  uint64_t changesSeen = 0;
  std::map<int32_t, uint64_t> futile; ///< By warp.
};

} // namespace raddle::simulator
