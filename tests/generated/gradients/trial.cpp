#include "tests/generated/gradients/trial.h"

#include "tests/generated/attempt.h"
#include "tests/generated/gradients/differences.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <sstream>

namespace raddle::test {
namespace {

std::vector<std::string> namesIn(const std::string &list) {
  std::vector<std::string> names;
  std::istringstream text(list);
  for (std::string name; std::getline(text, name, ',');)
    names.push_back(name);
  return names;
}

/// Ends a trial whose result is wrong.
struct Mismatch {
  std::string message;
};

/// How far the elements of a tensor may be off.
struct Closeness {
  double ofLargest;         ///< Each, as a share of the largest or of 1.
  double ofNorm = INFINITY; ///< Their root mean square, likewise.
};

constexpr Closeness sameBits{0}, reordered{2e-4}, approximated{2e-3}, roundedAlike{0.1, 0.01},
    /// Rounding may take an element across a kink.
    rounded{INFINITY, 0.25};

void expectClose(const Arrays &actual, const Arrays &expected, Closeness allowed,
                 std::string_view complaint) {
  for (const auto &[name, array] : expected) {
    const std::vector<double> &right = array.values, &values = actual.at(name).values;
    double largest = 1, squares = 0, errors = 0, worst = 0;
    size_t place = 0;
    for (size_t i = 0; i < right.size(); ++i) {
      double error = std::abs(values[i] - right[i]);
      largest = std::max(largest, std::abs(right[i]));
      squares += right[i] * right[i] + 0.1;
      errors += error * error;
      if (!(error <= worst) && !std::isnan(worst))
        std::tie(worst, place) = std::pair(error, i);
    }
    if (!(worst <= allowed.ofLargest * largest) ||
        std::sqrt(errors) > allowed.ofNorm * std::sqrt(squares))
      throw Mismatch{fmt::format("{}\nelement {} of {} is {}, not {}", complaint, place, name,
                                 values[place], right[place])};
  }
}

class GradientTrial : public Attempt {
public:
  using Attempt::Attempt;

private:
  /// The outputs, and the gradients by the names of their inputs.
  struct Results {
    Arrays outputs, gradients;
  };

  std::string compare() override {
    try {
      check();
      return "";
    } catch (const Mismatch &mismatch) {
      return mismatch.message;
    }
  }

  /// A budget may refuse a gradient only if it refuses the kernel.
  Verdict blame(const Error &error) const override {
    Verdict verdict = Attempt::blame(error);
    if (verdict != Verdict::Refused)
      return verdict;
    try {
      Kernel source = compile({});
      source.prepare(device, Placed(source, launch, device).arguments);
      return Verdict::Rejected;
    } catch (const Error &) {
      return verdict;
    }
  }

  Kernel compile(const Words &settings) const {
    CompileOptions own = options;
    own.parameters = settings;
    return compileSource(text, own, "generated.tile");
  }

  /// Gives all the kernel's tensors as the launch leaves them.
  Arrays launchOn(const Device &place, const Kernel &kernel, const Arrays &given) {
    Placed placed(kernel, launch, place, given);
    if (place.kind() != RADDLE_DEVICE_INTERPRETER) {
      enter(Compiling);
      kernel.prepare(place, placed.arguments);
      enter(Running);
    }
    Buffer workspace(place, place.kind() == RADDLE_DEVICE_INTERPRETER
                                ? 0
                                : kernel.workspaceSize(placed.arguments));
    kernel.launch(
        place, placed.arguments,
        {.workspace = workspace.data(), .workspaceBytes = workspace.size(), .seed = interleaving});
    place.synchronize();
    Arrays after;
    for (Placed::Tensor &tensor : placed.tensors) {
      if (!tensor.memory.read(tensor.isWritten ? &tensor.array.values : nullptr))
        throw Mismatch{
            fmt::format("the kernel wrote where it may not\nin or near '{}'", tensor.name)};
      after[tensor.name] = std::move(tensor.array);
    }
    return after;
  }

  /// Makes the data. An `out` starts at zero, as it does in a gradient.
  void findPoint() {
    Kernel source = compile({});
    std::mt19937 engine(interleaving);
    for (Placed::Tensor &tensor : Placed(source, launch, interpreter).tensors) {
      bool isGiven = launch.tensors[tensor.name].contains("from");
      if (!isGiven)
        tensor.array.fill(0);
      // Numbers of 16 bits often tie, and the median of three ties has no kink to see.
      if (tensor.array.type == RADDLE_BF16 || tensor.array.type == RADDLE_F16)
        for (double &value : tensor.array.values)
          value *= 1 + static_cast<double>(engine() % 1024) * 0x1p-20;
      (isGiven ? point : blanks)[tensor.name] = tensor.array;
    }
  }

  /// The kernels that are launched in turn: one, or the two halves.
  std::vector<Kernel> derive(Words settings, bool isApart) {
    enter(Compiling);
    settings.insert(launch.settings.begin(), launch.settings.end());
    if (!isApart)
      return {compile(settings)};
    settings["grad.half"] = "backward";
    Kernel backward = compile(settings);
    // Which outputs have gradients isn't known yet when a forward half runs.
    settings["grad.half"] = "forward";
    settings.erase("grad.outputs");
    return {compile(settings), backward};
  }

  /// Differentiates the kernel's text in the dialect, and reads the result's text back.
  Kernel throughText(const Kernel &source) {
    enter(Compiling);
    CompileOptions own = options;
    own.parameters = launch.settings;
    Kernel derived = compileSource(source.emit(RADDLE_FORMAT_TILE), own, "source.mlir");
    // The tiles of a gradient's products are `auto`, whatever the source's.
    if (device.kind() == RADDLE_DEVICE_INTERPRETER && text.find("dot") != text.npos)
      return derived;
    return compileSource(derived.emit(RADDLE_FORMAT_TILE), options, "derived.mlir");
  }

  Results runOn(const Device &place, const std::vector<Kernel> &kernels, const Arrays &weights) {
    enter(Running);
    Arrays known = point;
    for (const auto &[name, weight] : weights)
      known["d" + name + (point.contains(name) ? "_out" : "")] = weight;
    for (const Kernel &kernel : kernels)
      for (auto &[name, array] : launchOn(place, kernel, known))
        known[name] = std::move(array);
    Results results;
    for (const auto &[name, weight] : weights)
      results.outputs[name] = known.at(name);
    for (const std::string &name : inputs)
      results.gradients[name] = known.at("d" + name);
    return results;
  }

  void check() {
    findPoint();
    Words wide;
    if (text.find("<T = ") != text.npos)
      wide["T"] = "f32";
    Kernel source = compile(wide);
    Arrays before = point;
    before.insert(blanks.begin(), blanks.end());
    auto function = [&](const Arrays &given) { return launchOn(interpreter, source, given); };
    Differences differences(function, before, inputs, namesIn(launch.settings["grad.outputs"]),
                            static_cast<uint32_t>(interleaving));
    Arrays after = function(before);
    const Arrays &weights = differences.weights();
    for (const auto &[name, weight] : weights)
      if (!std::ranges::all_of(after[name].values, [](double each) { return std::isfinite(each); }))
        throw Error(RADDLE_KERNEL_FAULT, fmt::format("an output isn't finite\n'{}'", name));

    Results exact = runOn(interpreter, derive(wide, /*isApart=*/false), weights);
    expectClose(after, exact.outputs, reordered, "differentiation has changed an output");
    if (std::string found = differences.check(exact.gradients); !found.empty())
      throw Mismatch{found};
    measures.isConclusive = differences.isConclusive();
    Results halves = runOn(interpreter, derive(wide, /*isApart=*/true), weights);
    expectClose(halves.outputs, exact.outputs, sameBits, "the forward half differs from the whole");
    expectClose(halves.gradients, exact.gradients, reordered,
                "the backward half differs from the whole");
    // Printing chooses the values of `auto`, which takes long.
    if (text.find(" in [") == text.npos && text.find("= auto") == text.npos)
      expectClose(runOn(interpreter, {throughText(source)}, weights).gradients, exact.gradients,
                  reordered, "the gradient differs by way of the dialect's text");
    if (wide.empty() && device.kind() == RADDLE_DEVICE_INTERPRETER)
      return;

    std::vector<Kernel> kernels = derive({}, launch.values.contains("apart"));
    Results expected = runOn(interpreter, kernels, weights);
    expectClose(expected.gradients, exact.gradients, rounded,
                "a gradient in 16 bits is far from that in f32");
    if (device.kind() != RADDLE_DEVICE_INTERPRETER)
      checkDevice(kernels, weights, expected, wide.empty() ? approximated : roundedAlike);
  }

  void checkDevice(const std::vector<Kernel> &kernels, const Arrays &weights,
                   const Results &expected, Closeness allowed) {
    Results actual = runOn(device, kernels, weights);
    expectClose(actual.outputs, expected.outputs, allowed,
                "an output differs from the interpreter's");
    expectClose(actual.gradients, expected.gradients, allowed,
                "a gradient differs from the interpreter's");
    // The source's own adds stay in any order.
    if (launch.settings["grad.deterministic"] != "true" || text.find("] += ") != text.npos)
      return;
    ++interleaving;
    expectClose(runOn(device, kernels, weights).gradients, actual.gradients, sameBits,
                "a deterministic gradient differs from run to run");
  }

  Device interpreter{RADDLE_DEVICE_INTERPRETER};
  std::vector<std::string> inputs = namesIn(launch.settings["grad.inputs"]);
  uint64_t interleaving = static_cast<uint64_t>(numberIn(launch.values, "seed"));
  Arrays point;  ///< What the kernel is given,
  Arrays blanks; ///< and its `out`s.
};

} // namespace

Outcome tryGradient(const std::string &text, const Device &device, const std::string &target) {
  return GradientTrial(text, device, target).run();
}

} // namespace raddle::test
