#include "tests/generated/trial.h"

#include "tests/generated/attempt.h"
#include "tests/generated/gradients/trial.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace raddle::test {
namespace {

/// Empty if the two agree.
std::string differences(Placed::Tensor &actual, Placed::Tensor &expected) {
  if (!actual.memory.read(actual.isWritten ? &actual.array.values : nullptr))
    return fmt::format("the kernel wrote where it may not\nin or near '{}'", actual.name);
  if (!actual.isWritten)
    return "";
  expected.memory.read(&expected.array.values);
  std::string examples;
  int64_t count = 0;
  for (size_t i = 0; i < actual.array.values.size(); ++i) {
    double value = actual.array.values[i], right = expected.array.values[i];
    bool agrees = value == right || std::abs(value - right) <= actual.tolerance ||
                  (std::isnan(value) && std::isnan(right));
    if (!agrees && ++count <= 4)
      examples += fmt::format("\n  element {} is {}, not {}", i, value, right);
  }
  return count == 0
             ? ""
             : fmt::format("a result differs from the interpreter's\nin {} elements of {}{}:{}",
                           count, actual.name, actual.array.shape, examples);
}

bool isVaried(const Placed::Tensor &tensor) {
  std::set<double> seen;
  return tensor.isWritten && std::ranges::any_of(tensor.array.values, [&](double value) {
           return !std::isnan(value) && seen.insert(value).second && seen.size() > 2;
         });
}

class Trial : public Attempt {
public:
  using Attempt::Attempt;

private:
  /// Drops the pins that an error names, or all if a budget is exceeded. False if none is at fault.
  bool dropPins(std::string_view message) {
    size_t dropped = std::erase_if(options.schedule, [&](const auto &pin) {
      return exceedsBudget(message) ||
             message.find(fmt::format("'{} = {}' can't", pin.first, pin.second)) != message.npos;
    });
    measures.refusedPins += static_cast<int>(dropped);
    return dropped > 0;
  }

  Kernel compile(const Arguments &arguments) {
    options.schedule = launch.pins;
    measures.pins = static_cast<int>(launch.pins.size());
    while (true) {
      try {
        Kernel kernel = compileSource(text, options, "generated.tile");
        kernel.prepare(device, arguments);
        return kernel;
      } catch (const Error &error) {
        if (!dropPins(error.what()))
          throw;
      }
    }
  }

  std::string compare() override {
    Device interpreter(RADDLE_DEVICE_INTERPRETER);
    Kernel source = compileSource(text, options, "generated.tile");
    Placed expected(source, launch, interpreter), actual(source, launch, device);
    source.launch(interpreter, expected.arguments);
    measures.isExact = std::ranges::none_of(actual.tensors, &Placed::Tensor::tolerance);

    enter(Compiling);
    Kernel kernel = compile(actual.arguments);

    enter(Running);
    Buffer workspace(device, kernel.workspaceSize(actual.arguments));
    bool isGiven = !launch.values.contains("workspace");
    kernel.launch(device, actual.arguments,
                  {.workspace = isGiven ? workspace.data() : nullptr,
                   .workspaceBytes = isGiven ? workspace.size() : 0,
                   .maxSms = static_cast<int32_t>(numberIn(launch.values, "max_sms")),
                   .seed = static_cast<uint64_t>(numberIn(launch.values, "seed"))});
    device.synchronize();
    for (size_t i = 0; i < actual.tensors.size(); ++i)
      if (std::string found = differences(actual.tensors[i], expected.tensors[i]); !found.empty())
        return found;
    measures.isVaried = std::ranges::any_of(actual.tensors, isVaried);
    return "";
  }
};

} // namespace

Outcome tryKernel(const std::string &text, const Device &device, const std::string &target) {
  return Launch(text).settings.contains("grad.inputs") ? tryGradient(text, device, target)
                                                       : Trial(text, device, target).run();
}

} // namespace raddle::test
