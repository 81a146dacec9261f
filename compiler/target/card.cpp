#include "compiler/target/card.h"

#include <algorithm>
#include <array>

namespace raddle {
namespace {

constexpr double mebibyte = 1 << 20;

/// A target's typical card comes first. Blackwell's memory gets the share of its published rate
/// that Hopper's reaches.
constexpr std::array cards{
    Card{"H100", "sm_90a", 132, 1.98e9, 3.15e12, 50 * mebibyte, true},
    Card{.name = "H200",
         .target = "sm_90a",
         .multiprocessors = 132,
         .topClock = 1.98e9,
         .memoryRate = 4.4e12,
         .cacheBytes = 50 * mebibyte,
         .cacheRate = 57},
    Card{"B200", "sm_100a", 148, 1.965e9, 7.4e12, 126 * mebibyte},
    Card{"B300", "sm_103a", 148, 1.965e9, 7.4e12, 126 * mebibyte},
};

} // namespace

int64_t Card::multiprocessorsFor(int64_t cluster) const {
  // A cluster lies in one GPC. Those have pairs of SMs, and differ from chip to chip in how many.
  constexpr int64_t pair = 2, unevenGpcs = 6;
  return cluster <= pair ? multiprocessors
                         : (multiprocessors - pair * unevenGpcs) / cluster * cluster;
}

double Card::clockAt(double tensorShare) const {
  // An H100 ran at 1.61, 1.67 and 1.78 GHz with its tensor cores 89%, 79% and 58% busy.
  constexpr double idle = 1.06, fall = 0.278;
  return topClock * std::min(1.0, idle - fall * tensorShare);
}

const Card &cardFor(std::string_view target, std::string_view device) {
  const Card *typical = nullptr;
  for (const Card &card : cards) {
    if (card.target != target)
      continue;
    if (device.find(card.name) != std::string_view::npos)
      return card;
    typical = typical ? typical : &card;
  }
  return typical ? *typical : cards.front();
}

} // namespace raddle
