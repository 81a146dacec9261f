#include "tests/generated/gradients/differences.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace raddle::test {
namespace {

constexpr double step = 0x1p-8;
constexpr int directions = 2;
/// Of a slope, from the last bit of a value near 1 and of what led to it.
constexpr double leastError = 0x1p-22 / step;
/// A larger one, beside the output and its slopes, is taken for a kink.
constexpr double largestError = 3e-3;
constexpr double conclusiveShare = 0.03;

} // namespace

Differences::Differences(const Function &function, const Arrays &point,
                         const std::vector<std::string> &inputs,
                         const std::vector<std::string> &outputs, uint32_t seed) {
  // Of either sign and never small, so that every element counts.
  auto random = [engine = std::mt19937(seed)]() mutable {
    double size = 0.5 + static_cast<double>(engine() % 64) / 128;
    return engine() % 2 ? size : -size;
  };
  Arrays centre = function(point);
  for (const std::string &output : outputs)
    chosen[output] = centre.at(output);
  for (const std::string &input : inputs)
    for (int count = 0; count < directions; ++count) {
      Probe &probe = probes.emplace_back(input, point.at(input).values);
      std::ranges::generate(probe.direction, std::ref(random));
      measure(probe, function, point, centre);
    }
  for (const std::string &output : outputs)
    for (size_t element = 0; element < chosen[output].values.size(); ++element)
      weigh(output, element, random());
  for (Probe &probe : probes) {
    probe.size = std::sqrt(probe.size);
    probe.tolerance = std::sqrt(probe.tolerance) + leastError;
  }
}

void Differences::measure(Probe &probe, const Function &function, Arrays point,
                          const Arrays &centre) const {
  std::vector<double> &values = point.at(probe.input).values, origin = values;
  std::vector<Arrays> results;
  for (int steps : {-2, -1, 1, 2}) {
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = origin[i] + steps * step * probe.direction[i];
    results.push_back(function(point));
  }
  for (const auto &[output, array] : chosen)
    for (size_t i = 0; i < array.values.size(); ++i) {
      double middle = centre.at(output).values[i];
      auto at = [&, &name = output](size_t place) {
        return results[place].at(name).values[i] - middle;
      };
      double a = at(0), b = at(1), c = at(2), d = at(3);
      // No kink leaves both the third and the fourth difference small.
      double roughness = std::abs(d - a - 2 * (c - b)) + std::abs(a + d - 4 * (b + c));
      bool isStill = a == 0 && b == 0 && c == 0 && d == 0;
      probe.slopes[output].push_back(
          {(8 * (c - b) - (d - a)) / (12 * step),
           isStill ? 0 : roughness / step + leastError * std::max(std::abs(middle), 1.0)});
    }
}

void Differences::weigh(const std::string &output, size_t element, double random) {
  double &weight = chosen[output].values[element];
  double scale = std::max(std::abs(weight), 1.0), error = 0;
  for (Probe &probe : probes) {
    auto [slope, own] = probe.slopes[output][element];
    scale = std::max(scale, std::abs(slope));
    error = std::isfinite(own) ? std::max(error, own) : INFINITY;
  }
  bool isKinked = !(error <= largestError * scale);
  moved += error > 0;
  kinked += isKinked;
  weight = isKinked ? 0 : std::ldexp(random, -std::min(std::ilogb(scale), 6));
  for (Probe &probe : probes)
    if (auto [slope, own] = probe.slopes[output][element]; !isKinked) {
      probe.expected += weight * slope;
      probe.size += std::pow(weight * slope, 2);
      probe.tolerance += std::pow(weight * own, 2);
    }
}

std::string Differences::check(const Arrays &gradients) const {
  for (const Probe &probe : probes) {
    const std::vector<double> &gradient = gradients.at(probe.input).values;
    double found = 0;
    for (size_t i = 0; i < gradient.size(); ++i) {
      if (!std::isfinite(gradient[i]))
        return fmt::format("a gradient isn't finite\nthat of {} is {} at element {}", probe.input,
                           gradient[i], i);
      found += gradient[i] * probe.direction[i];
    }
    if (std::abs(found - probe.expected) > probe.tolerance + 1e-4 * probe.size)
      return fmt::format("a gradient differs from the finite differences\nthat of {} gives a slope "
                         "of {:.6}, not {:.6} ± {:.2}",
                         probe.input, found, probe.expected, probe.tolerance);
  }
  return "";
}

bool Differences::isConclusive() const {
  auto isSharp = [](const Probe &probe) { return probe.tolerance < conclusiveShare * probe.size; };
  // Where terms cancel, or a function saturates, there is only rounding to see.
  auto isFlat = [](const Probe &probe) { return probe.size < 2 * probe.tolerance; };
  return 2 * kinked <= moved && std::ranges::any_of(probes, isSharp) &&
         std::ranges::all_of(probes,
                             [&](const Probe &each) { return isSharp(each) || isFlat(each); });
}

} // namespace raddle::test
