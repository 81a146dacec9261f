#include "tests/execution/harness.h"

#include <fmt/format.h>

#include <cmath>
#include <numeric>

namespace raddle::test {
namespace {

raddle_device_kind chosenKind() {
  const char *variable = std::getenv("RADDLE_TEST_DEVICE");
  std::string_view name = variable ? variable : "";
  if (name.empty() || name == "auto")
    return RADDLE_DEVICE_GPU_OR_SIMULATOR;
  if (name == "gpu")
    return RADDLE_DEVICE_GPU;
  if (name == "sim")
    return RADDLE_DEVICE_SIMULATOR;
  if (name == "interp")
    return RADDLE_DEVICE_INTERPRETER;
  throw std::invalid_argument(
      fmt::format("RADDLE_TEST_DEVICE is '{}', but must be gpu, sim or interp", name));
}

Shape indicesOf(int64_t position, std::span<const int64_t> shape) {
  Shape indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
    indices[axis] = position % shape[axis];
  return indices;
}

/// Counts the elements that are out of bounds, and describes the first few.
class Mismatches {
public:
  explicit Mismatches(const Array &actual) : actual(actual) {}

  void check(int64_t position, double expected, double bound) {
    double value = actual.values[position];
    if (value == expected || (std::isnan(value) && std::isnan(expected)) ||
        (std::isfinite(expected) && std::abs(value - expected) <= bound))
      return;
    if (++count <= 6)
      examples +=
          fmt::format("\n  [{}] is {}, not {} ± {:.2g}",
                      fmt::join(indicesOf(position, actual.shape), ", "), value, expected, bound);
  }

  testing::AssertionResult result() const {
    if (count == 0)
      return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << fmt::format("{} elements of [{}] are wrong on {}:{}", count,
                          fmt::join(actual.shape, ", "), device().name(), examples);
  }

private:
  const Array &actual;
  int64_t count = 0;
  std::string examples;
};

} // namespace

const Device &device() {
  static const Device chosen(chosenKind());
  return chosen;
}

const Device &interpreter() {
  static const Device reference(RADDLE_DEVICE_INTERPRETER);
  return reference;
}

bool onGpu() { return device().kind() == RADDLE_DEVICE_GPU; }

std::filesystem::path sourcePath(const std::filesystem::path &relative) {
  if (const char *root = std::getenv("RADDLE_SOURCE_DIR"))
    return root / relative;
  auto folder = std::filesystem::read_symlink("/proc/self/exe");
  while ((folder = folder.parent_path()).has_relative_path())
    if (exists(folder / relative))
      return folder / relative;
  return RADDLE_SOURCE_DIR / relative;
}

std::string target() {
  const char *variable = std::getenv("RADDLE_TEST_TARGET");
  return variable && *variable ? variable : device().target();
}

bool onBlackwell() { return target().starts_with("sm_10"); }

CompileOptions optionsFor(const Settings &parameters, const Settings &schedule) {
  return {.parameters = parameters, .schedule = schedule, .targets = target(), .lazy = true};
}

Kernel compile(std::string_view source, const Settings &parameters, const Settings &schedule) {
  return compileSource(source, optionsFor(parameters, schedule));
}

Kernel libraryKernel(const std::string &name, const Settings &parameters,
                     const Settings &schedule) {
  return compileFile(sourcePath("examples/kernels") / (name + ".tile"),
                     optionsFor(parameters, schedule));
}

void run(const Kernel &kernel, const std::vector<Operand> &operands, LaunchOptions options,
         const Device &on) {
  std::vector<raddle_argument_info> declared = kernel.arguments();
  ASSERT_EQ(operands.size(), declared.size());
  std::map<size_t, DeviceArray> tensors;
  Arguments arguments;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (auto *const *array = std::get_if<Array *>(&operands[i]))
      arguments.emplace_back(tensors.try_emplace(i, on, **array).first->second.tensor());
    else if (unitRoundoff(declared[i].type) > 0)
      arguments.emplace_back(std::get<double>(operands[i]));
    else
      arguments.emplace_back(static_cast<int64_t>(std::get<double>(operands[i])));
  }
  bool isCompiled = on.kind() != RADDLE_DEVICE_INTERPRETER;
  Buffer workspace(on, isCompiled ? kernel.workspaceSize(arguments) : 0);
  options.workspace = workspace.data();
  options.workspaceBytes = workspace.size();
  kernel.launch(on, arguments, options);
  on.synchronize();
  for (auto &[i, tensor] : tensors) {
    bool isWritten = declared[i].access != RADDLE_IN;
    EXPECT_TRUE(tensor.read(isWritten ? &std::get<Array *>(operands[i])->values : nullptr))
        << "the kernel wrote " << (isWritten ? "outside '" : "in or near the input '")
        << declared[i].name << "'";
  }
}

testing::AssertionResult matches(const Array &actual, int64_t costPerRow,
                                 const RowFormula &formula) {
  constexpr int64_t affordable = 300'000'000;
  if (actual.values.empty())
    return testing::AssertionSuccess();
  int64_t width = actual.shape.back(), rows = std::ssize(actual.values) / width;
  std::span leading(actual.shape.data(), actual.shape.size() - 1);
  // A step with no factor in common with the extents reaches every index of each axis.
  int64_t step = rows * costPerRow / affordable + 1;
  while (std::gcd(step, rows) != 1)
    ++step;

  // Besides its relative error, an f16 result may lose the last place of a subnormal.
  double floor = actual.type == RADDLE_F16 ? 0x1p-24 : 0;
  Mismatches mismatches(actual);
  for (int64_t row = 0; row < rows; ++row) {
    bool isCompared = row % step == 0 || row == rows - 1;
    std::vector<Expected> expected =
        isCompared ? formula(indicesOf(row, leading)) : std::vector<Expected>(width, {0, INFINITY});
    for (int64_t column = 0; column < width; ++column) {
      auto [value, slack] = expected[column];
      mismatches.check(row * width + column, value,
                       slack + floor + unitRoundoff(actual.type) * (std::abs(value) + slack));
    }
  }
  return mismatches.result();
}

testing::AssertionResult agrees(const Array &actual, const Array &expected, double tolerance) {
  if (actual.shape != expected.shape)
    return testing::AssertionFailure() << "the shapes differ";
  Mismatches mismatches(actual);
  for (int64_t position = 0; double value : expected.values)
    mismatches.check(position++, value, tolerance * (1 + std::abs(value)));
  return mismatches.result();
}

std::string testName(std::string_view text) {
  std::string name;
  for (char c : text)
    if (std::isalnum(static_cast<unsigned char>(c)))
      name += c;
    else if (!name.empty() && name.back() != '_')
      name += '_';
  return name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
}

} // namespace raddle::test
