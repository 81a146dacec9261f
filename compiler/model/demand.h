// What work asks of each unit of the card.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace raddle {

enum class Unit : uint8_t { Tensor, Sfu, Alu, Smem, L2, Hbm };
constexpr std::array units{Unit::Tensor, Unit::Sfu, Unit::Alu, Unit::Smem, Unit::L2, Unit::Hbm};

/// These names are public.
constexpr std::string_view nameOf(Unit unit) {
  constexpr std::string_view names[] = {"tensor", "sfu", "alu", "smem", "l2", "hbm"};
  return names[static_cast<size_t>(unit)];
}

struct PerUnit {
  std::array<double, units.size()> values{};

  double &operator[](Unit unit) { return values[static_cast<size_t>(unit)]; }
  double operator[](Unit unit) const { return values[static_cast<size_t>(unit)]; }

  /// The first of the largest.
  Unit busiest() const {
    Unit best = units.front();
    for (Unit unit : units)
      best = (*this)[unit] > (*this)[best] ? unit : best;
    return best;
  }
  double most() const { return (*this)[busiest()]; }
};

struct Demand {
  PerUnit cycles; ///< Of one SM's units. Memory's follow from its bytes, once the clock is known.
  double memoryBytes = 0;
  double flops = 0; ///< Of the tensor cores, padding included.

  void add(const Demand &more, double times = 1) {
    for (Unit unit : units)
      cycles[unit] += more.cycles[unit] * times;
    memoryBytes += more.memoryBytes * times;
    flops += more.flops * times;
  }

  /// Where the SM's share of memory moves `memoryRate` bytes a cycle.
  PerUnit cyclesAt(double memoryRate) const {
    PerUnit all = cycles;
    all[Unit::Hbm] = memoryBytes / memoryRate;
    return all;
  }
};

} // namespace raddle
