// What a kernel's comments say of its launch, as trial.h describes, and the arguments made from
// that.
#pragma once

#include "tests/execution/array.h"

namespace raddle::test {

using Words = std::map<std::string, std::string>;
using Arrays = std::map<std::string, Array>;

/// 0 for a word that isn't there.
double numberIn(const Words &words, const std::string &key);

struct Launch {
  explicit Launch(const std::string &text);

  Words values, pins, settings;
  std::map<std::string, Words> tensors;
};

/// A kernel's arguments in the memory of one device.
struct Placed {
  /// A tensor that `given` names holds those values.
  Placed(const Kernel &kernel, Launch launch, const Device &device, const Arrays &given = {});

  struct Tensor {
    std::string name;
    bool isWritten;
    double tolerance;
    Array array;
    DeviceArray memory;
  };
  std::vector<Tensor> tensors;
  Arguments arguments;
};

} // namespace raddle::test
