// The commands that launch a kernel: run, bench and tune.

#include "compiler/jit/elements.h"
#include "runtime/timing.h"
#include "tools/raddle/commands.h"
#include "tools/raddle/files.h"
#include "tools/raddle/flags.h"
#include "tools/raddle/named_kernel.h"
#include "tools/raddle/problem.h"
#include "tools/raddle/progress.h"

#include <fmt/ranges.h>

#include <cmath>
#include <iostream>

namespace raddle::cli {
namespace {

LaunchOptions launchOptions(const Buffer *workspace = nullptr) {
  return {.workspace = workspace ? workspace->data() : nullptr,
          .workspaceBytes = workspace ? workspace->size() : 0,
          .maxSms = maxSms(),
          .seed = flags::seed};
}

/// Says why, if the simulator stands in for a card that is there.
Device chosenDevice() {
  Device device(flags::device);
  if (flags::device == RADDLE_DEVICE_GPU_OR_SIMULATOR && device.kind() != RADDLE_DEVICE_GPU &&
      raddle_gpu_count() > 0) {
    try {
      return Device();
    } catch (const Error &refusal) {
      std::cerr << "raddle: warning: " << refusal.what() << "\n";
    }
  }
  return device;
}

std::string title(const Kernel &kernel, const Problem &problem, const Device &device) {
  return fmt::format("{}({}) on the {}", kernel.name(), problem.sizes, device.name());
}

/// Prints a tuned run's settings, since they are in neither the source nor the flags.
std::string tunedNote(const Kernel &kernel, const Device &device, const Arguments &arguments) {
  std::string settings = isArtifact(flags::file) ? "" : kernel.tunedSettings(device, arguments);
  return settings.empty() ? "" : ", tuned with " + settings;
}

Placement execute(const Kernel &kernel, const Problem &problem, const Device &device) {
  Placement placement(problem, device);
  bool compiled = device.kind() != RADDLE_DEVICE_INTERPRETER;
  if (compiled)
    printReport(kernel, placement.arguments);
  if (compiled && tunedNote(kernel, device, placement.arguments).empty())
    printWarnings(kernel, placement.arguments);
  Buffer workspace(device, compiled ? kernel.workspaceSize(placement.arguments) : 0);
  Progress progress(device.name());
  kernel.launch(device, placement.arguments, progress.follow(launchOptions(&workspace)));
  device.synchronize();
  return placement;
}

/// The file for each tensor that --out names, by its position.
std::map<size_t, std::string> outputPaths(const Kernel &kernel) {
  std::vector<raddle_argument_info> infos = kernel.arguments();
  std::map<size_t, std::string> paths;
  for (const auto &[name, path] : pairsOf(flags::outputs)) {
    auto info =
        llvm::find_if(infos, [&](auto each) { return each.is_tensor && each.name == name; });
    if (info == infos.end())
      throw UsageError(fmt::format("'{}' is no tensor of {}", name, kernel.signature()));
    for (const std::string &other : llvm::make_second_range(paths))
      if (other == path || isSameFile(other, path))
        throw UsageError(
            fmt::format("--out names '{}' twice; give each tensor its own file", path));
    protectInputs(kernel, path, info->access == RADDLE_IN ? "" : name);
    paths[info - infos.begin()] = path;
  }
  return paths;
}

std::string summarize(const Array &array) {
  double lowest = INFINITY;
  double highest = -INFINITY;
  size_t nans = 0;
  for (size_t i = 0; i < array.size(); ++i) {
    double value = array.at(i);
    nans += std::isnan(value);
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  return (nans < array.size() ? fmt::format(", from {:.6g} to {:.6g}", lowest, highest) : "") +
         (nans > 0 ? fmt::format(", {} NaN", nans) : "");
}

double tolerance(const Problem &problem) {
  if (flags::tolerance.getNumOccurrences() > 0)
    return flags::tolerance;
  double loosest = 0;
  for (auto [info, value] : llvm::zip(problem.infos, problem.values))
    if (const auto *array = std::get_if<Array>(&value))
      loosest = std::max(loosest,
                         jit::toleranceFor(array->type, static_cast<runtime::Access>(info.access)));
  return loosest;
}

void checkResult(const char *name, const Array &actual, const Array &expected, double tolerance,
                 std::ostream &log) {
  jit::Difference difference = jit::compare(actual.type, actual.bytes, expected.bytes);
  std::string errors = fmt::format("largest error {:.2e}, typical {:.2e}, tolerance {:.2e}",
                                   difference.largest, difference.typical, tolerance);
  if (difference.within(tolerance)) {
    log << fmt::format("{} agrees with the interpreter: {}\n", name, errors);
    return;
  }
  std::vector<size_t> index(actual.shape.size());
  for (size_t rest = difference.worstElement, axis = index.size(); axis-- > 0;) {
    index[axis] = rest % actual.shape[axis];
    rest /= actual.shape[axis];
  }
  int digits = isFloat(actual.type) ? 9 : 16; // Enough to tell neighbours apart.
  throw std::runtime_error(fmt::format(
      "{0} differs from the interpreter: {1}; {0}{2} is {3:.{5}g}, not {4:.{5}g}", name, errors,
      index, actual.at(difference.worstElement), expected.at(difference.worstElement), digits));
}

} // namespace

void run() {
  if (flags::tolerance.getNumOccurrences() > 0 && !(flags::check && flags::tolerance >= 0))
    throw UsageError("--tolerance takes a number from 0 up, and goes with --check");
  Kernel kernel = openKernel();
  std::map<size_t, std::string> paths = outputPaths(kernel);
  Problem problem(kernel, /*inventIntegers=*/true);
  for (size_t position : llvm::make_first_range(paths))
    if (problem.leftOut[position])
      throw UsageError(
          fmt::format("'{}' is left out, so --out can't save it", problem.infos[position].name));
  Device device = chosenDevice();
  Placement result = execute(kernel, problem, device);

  std::ostream &log =
      llvm::is_contained(llvm::make_second_range(paths), "-") ? std::cerr : std::cout;
  log << "ran " << title(kernel, problem, device) << tunedNote(kernel, device, result.arguments)
      << "\n";
  std::optional<Placement> reference;
  if (flags::check)
    reference.emplace(execute(kernel, problem, Device(RADDLE_DEVICE_INTERPRETER)));
  for (auto [i, info] : llvm::enumerate(problem.infos)) {
    if (!info.is_tensor || info.access == RADDLE_IN || problem.leftOut[i])
      continue;
    Array array = result.fetch(i);
    log << fmt::format("{}: {}{}{}\n", info.name, raddle_type_name(info.type), array.shape,
                       summarize(array));
    if (reference)
      checkResult(info.name, array, reference->fetch(i), tolerance(problem), log);
  }

  OutputFiles files;
  for (const auto &[position, path] : paths)
    files.add(path, toNpy(result.fetch(position)));
  files.commit();
}

void bench() {
  if (flags::trace.getNumOccurrences() > 0 && (flags::trace.empty() || flags::trace == "-"))
    throw UsageError("--trace takes the file to write");
  Kernel kernel = openKernel();
  if (!flags::trace.empty())
    protectInputs(kernel, flags::trace);
  Device device(RADDLE_DEVICE_GPU);
  Problem problem(kernel, /*inventIntegers=*/false);
  std::vector<Placement> copies;
  std::vector<Arguments> sets;
  while (sets.size() < runtime::rotatedSets(problem.traffic()))
    sets.push_back(copies.emplace_back(problem, device).arguments);

  printReport(kernel, sets.front());
  Buffer workspace(device, kernel.workspaceSize(sets.front()));
  double seconds = kernel.time(device, sets, launchOptions(&workspace));
  double flops = isArtifact(flags::file) ? 0 : kernel.countFlops(sets.front());
  std::cout << fmt::format("{}: {:.1f} us, {}{:.0f} GB/s\n",
                           title(kernel, problem, device) + tunedNote(kernel, device, sets.front()),
                           seconds * 1e6,
                           flops > 0 ? fmt::format("{:.1f} TFLOP/s, ", flops / seconds / 1e12) : "",
                           static_cast<double>(problem.traffic()) / seconds / 1e9);
  if (!isArtifact(flags::file))
    std::cout << compareWithPrediction(kernel, device, problem, seconds);
  if (!flags::trace.empty())
    writeFile(flags::trace, kernel.trace(device, sets.front(), launchOptions()));
}

void tune() {
  constexpr size_t shownCandidates = 10;
  Kernel kernel = openKernel();
  Device device(RADDLE_DEVICE_GPU);
  Problem problem(kernel, /*inventIntegers=*/false);
  Placement placement(problem, device);
  std::string table =
      kernel.tune(device, placement.arguments, Progress("tuning").follow(launchOptions()));

  llvm::SmallVector<llvm::StringRef> lines;
  llvm::StringRef(table).split(lines, '\n', -1, /*KeepEmpty=*/false);
  std::cout << fmt::format("tuned {}: {} candidates, of which the first is kept\n",
                           title(kernel, problem, device), lines.size());
  for (auto [rank, line] : llvm::enumerate(lines))
    if (flags::verbose || rank < shownCandidates || line.ends_with("the defaults"))
      std::cout << line.str() << "\n";
}

} // namespace raddle::cli
