// Finite differences of a kernel's outputs, and the gradients that they allow.
//
// Each input is moved along a few random directions v. For any weights w of the outputs, a gradient
// g must then have `g · v = w · (the outputs' slopes along v)`. Five points give each output's
// slope and its error, whether that comes of rounding or of a kink. An output near a kink gets no
// weight.
#pragma once

#include "tests/generated/launch.h"

#include <functional>

namespace raddle::test {

class Differences {
public:
  /// The tensors after a launch, from those before it.
  using Function = std::function<Arrays(const Arrays &)>;

  Differences(const Function &function, const Arrays &point, const std::vector<std::string> &inputs,
              const std::vector<std::string> &outputs, uint32_t seed);

  /// The gradients of the outputs, by their names. Any float type of 16 bits or more holds them.
  const Arrays &weights() const { return chosen; }

  /// What is wrong with these gradients of the inputs, or nothing.
  std::string check(const Arrays &gradients) const;

  /// Whether most outputs have weight, some input moves them, and the gradient of each that does
  /// is held to a few percent of its size.
  bool isConclusive() const;

private:
  struct Slope {
    double value, error;
  };

  struct Probe {
    std::string input;
    std::vector<double> direction;
    std::map<std::string, std::vector<Slope>> slopes; ///< Of each output's elements.
    double expected = 0;                              ///< Their weighted sum,
    double size = 0;                                  ///< its size at other signs of the weights,
    double tolerance = 0;                             ///< and how far it may be off.
  };

  void measure(Probe &probe, const Function &function, Arrays point, const Arrays &centre) const;
  void weigh(const std::string &output, size_t element, double random);

  Arrays chosen;
  std::vector<Probe> probes;
  int64_t moved = 0, kinked = 0; ///< Of the outputs' elements.
};

} // namespace raddle::test
