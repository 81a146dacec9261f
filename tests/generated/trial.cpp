#include "tests/generated/trial.h"

#include "tests/execution/array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>
#include <sstream>
#include <utility>

namespace raddle::test {
namespace {

using Words = std::map<std::string, std::string>;

double numberIn(const Words &words, const std::string &key) {
  return words.contains(key) ? std::stod(words.at(key)) : 0;
}

/// What a kernel's comments say.
struct Launch {
  explicit Launch(const std::string &text) {
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      constexpr std::string_view tensor = "# tensor ";
      size_t colon = line.find(':');
      if (!line.starts_with("# run:") && !line.starts_with(tensor))
        continue;
      Words &own = line.starts_with(tensor)
                       ? tensors[line.substr(tensor.size(), colon - tensor.size())]
                       : values;
      std::istringstream words(line.substr(colon + 1));
      for (std::string word; words >> word;) {
        Words &settings = word == "-S" && words >> word ? pins : own;
        settings[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
      }
    }
  }

  Words values, pins;
  std::map<std::string, Words> tensors;
};

/// The shape with rows longer by what makes them an odd multiple of `bytes`.
Shape withLongerRows(Shape shape, raddle_type type, int64_t bytes) {
  int64_t unit = std::max<int64_t>(8 * bytes / raddle_type_bits(type), 1);
  shape.back() = ((shape.back() + unit - 1) / unit | 1) * unit;
  return shape;
}

void repeatAlong(Array &array, size_t axis) {
  array.repeatedAxis = axis;
  int64_t stride = std::reduce(array.shape.begin() + static_cast<int64_t>(axis) + 1,
                               array.shape.end(), int64_t{1}, std::multiplies());
  for (int64_t i = 0; i < std::ssize(array.values); ++i)
    if (i / stride % array.shape[axis] > 0)
      array.values[i] = array.values[i - stride];
}

/// With `aligned`, the argument is the start of each of the array's rows.
Array arrayFor(const raddle_argument_info &argument, const Shape &shape, Words words,
               uint32_t seed) {
  auto bytes = static_cast<int64_t>(numberIn(words, "aligned"));
  Array array(argument.type, bytes ? withLongerRows(shape, argument.type, bytes) : shape,
              Data::Poison);
  array.placement = bytes ? Placement::Dense : Placement::Padded;
  for (auto [name, placement] : placements)
    if (name == words["placement"])
      array.placement = placement;
  if (!words.contains("from"))
    return array;
  std::mt19937 engine(seed);
  std::vector<double> &values = array.values;
  double least = numberIn(words, "from");
  auto count = static_cast<uint32_t>(numberIn(words, "to") - least + 1);
  for (double &value : values)
    value = roundTo(array.type, least + static_cast<double>(engine() % count));
  if (words["order"] == "ascending")
    std::partial_sum(values.begin(), values.end(), values.begin());
  if (words["order"] == "shuffled") {
    std::iota(values.begin(), values.end(), least);
    for (size_t i = 1; i < values.size(); ++i)
      std::swap(values[i], values[engine() % (i + 1)]);
  }
  if (words.contains("repeated"))
    repeatAlong(array, std::stoul(words["repeated"]));
  return array;
}

/// A kernel's arguments in the memory of one device.
struct Placed {
  Placed(const Kernel &kernel, Launch launch, const Device &device) {
    std::vector<int64_t> dimensions;
    for (const std::string &name : kernel.dimensions())
      dimensions.push_back(static_cast<int64_t>(numberIn(launch.values, name)));
    auto seed = 1000 * static_cast<uint32_t>(numberIn(launch.values, "seed"));
    for (const raddle_argument_info &argument : kernel.arguments()) {
      if (!argument.is_tensor) {
        double value = numberIn(launch.values, argument.name);
        arguments.push_back(unitRoundoff(argument.type) > 0 ? Value(value)
                                                            : Value(static_cast<int64_t>(value)));
        continue;
      }
      const Words &words = launch.tensors[argument.name];
      if (words.contains("absent")) {
        arguments.emplace_back();
        continue;
      }
      Shape shape = kernel.argumentShape(arguments.size(), dimensions);
      Array array = arrayFor(argument, shape, words, seed++);
      DeviceArray memory(device, array);
      raddle::Tensor tensor = memory.tensor();
      tensor.shape = shape;
      arguments.emplace_back(tensor);
      tensors.push_back({argument.name, argument.access != RADDLE_IN, numberIn(words, "tolerance"),
                         std::move(array), std::move(memory)});
    }
  }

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

double processorSeconds(int who) {
  rusage usage{};
  getrusage(who, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e-6;
}

class Trial {
public:
  Trial(const std::string &text, const Device &device, const std::string &target)
      : text(text), device(device), launch(text),
        options{.targets = target, .lazy = true, .ignoreTuning = true, .ignoreCache = true} {}

  Outcome run() {
    Outcome outcome;
    try {
      outcome.message = compare();
      outcome.verdict = outcome.message.empty() ? Verdict::Agrees : Verdict::Wrong;
    } catch (const Error &error) {
      outcome = {blame(error), error.what()};
    }
    enter(stage);
    outcome.measures = measures;
    return outcome;
  }

private:
  enum Stage : uint8_t { Interpreting, Compiling, Assembling, Running };

  void enter(Stage next) {
    double own = processorSeconds(RUSAGE_SELF), children = processorSeconds(RUSAGE_CHILDREN);
    measures.seconds[stage] += own - std::exchange(ownSeconds, own);
    measures.seconds[Assembling] += children - std::exchange(childSeconds, children);
    stage = next;
  }

  static bool exceedsBudget(std::string_view message) {
    return message.find("error: the tiles need") != message.npos ||
           message.find("error: the products need") != message.npos;
  }

  Verdict blame(const Error &error) const {
    return stage == Interpreting         ? Verdict::Invalid
           : stage == Running            ? Verdict::Fault
           : exceedsBudget(error.what()) ? Verdict::Refused
                                         : Verdict::Rejected;
  }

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

  std::string compare() {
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

  const std::string &text;
  const Device &device;
  Launch launch;
  CompileOptions options;
  Measures measures;
  Stage stage = Interpreting;
  double ownSeconds = processorSeconds(RUSAGE_SELF);
  double childSeconds = processorSeconds(RUSAGE_CHILDREN);
};

} // namespace

Outcome tryKernel(const std::string &text, const Device &device, const std::string &target) {
  return Trial(text, device, target).run();
}

} // namespace raddle::test
