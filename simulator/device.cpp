#include "simulator/device.h"

#include "simulator/instructions/decoder.h"
#include "simulator/machine/grid.h"
#include "simulator/machine/tensor_map.h"

#include <algorithm>
#include <charconv>
#include <fmt/core.h>
#include <numeric>

namespace raddle::simulator {
namespace {

// The limits of Hopper and of Blackwell.
constexpr int32_t maxThreadsPerCta = 1024;
constexpr int32_t maxSharedBytes = 232448;
constexpr int32_t maxClusterSize = 16;

constexpr int32_t maxMultiprocessors = 1024;
/// An access before `griddepcontrol.wait` is checked against at most this many.
constexpr size_t maxOverlappingLaunches = 8;
constexpr int64_t progressParts = 1000;

template <typename... Arguments>
void require(bool holds, fmt::format_string<Arguments...> complaint, Arguments &&...arguments) {
  if (!holds)
    throw runtime::Error(RADDLE_KERNEL_FAULT,
                         "invalid launch: " +
                             fmt::format(complaint, std::forward<Arguments>(arguments)...));
}

/// Refuses what the driver would.
void checkStep(const runtime::LaunchStep &step, const ptx::Entry &entry) {
  int32_t mostThreads = entry.maxThreads ? entry.maxThreads : maxThreadsPerCta;
  require(step.threads >= 1 && step.threads <= mostThreads,
          "a block of '{}' has 1 to {} threads, not {}", entry.name, mostThreads, step.threads);
  require(!entry.requiredThreads || entry.requiredThreads == step.threads,
          "'{}' requires {} threads, not {}", entry.name, entry.requiredThreads, step.threads);
  require(step.clusterSize >= 1 && step.clusterSize <= maxClusterSize,
          "a cluster has 1 to {} blocks, not {}", maxClusterSize, step.clusterSize);
  require(!entry.clusterSize || entry.clusterSize == step.clusterSize,
          "'{}' requires clusters of {}, not {}", entry.name, entry.clusterSize, step.clusterSize);
  int64_t sharedBytes = int64_t(entry.dynamicSharedBase - ptx::sharedBase) + step.sharedBytes;
  require(step.sharedBytes >= 0 && sharedBytes <= maxSharedBytes,
          "a block has at most {} bytes of shared memory, not {}", maxSharedBytes, sharedBytes);
}

std::vector<std::byte> packParameters(const ptx::Entry &entry, const runtime::Launch &launch) {
  require(launch.parameters.size() == entry.parameters.size(), "'{}' takes {} parameters, not {}",
          entry.name, entry.parameters.size(), launch.parameters.size());
  std::vector<std::byte> packed(entry.parameterBytes);
  for (size_t i = 0; i < entry.parameters.size(); ++i) {
    require(launch.parameters[i].size() == entry.parameters[i].bytes,
            "parameter {} of '{}' has {} bytes, not {}", i, entry.name, entry.parameters[i].bytes,
            launch.parameters[i].size());
    std::ranges::copy(launch.parameters[i], packed.begin() + entry.parameters[i].offset);
  }
  return packed;
}

double outputBytes(const runtime::Launch &launch) {
  double bytes = 0;
  for (const runtime::Tensor &tensor : launch.tensors)
    if (tensor.access != runtime::Access::In)
      bytes += std::accumulate(tensor.shape.begin(), tensor.shape.begin() + tensor.rank,
                               runtime::byteWidth(tensor.type), std::multiplies<>());
  return bytes;
}

Progress progressOf(const runtime::Launch &launch) {
  // Persistent CTAs all finish at the very end, so the output written so far counts too.
  return [&, output = std::max(outputBytes(launch), 1.0)](int64_t ctas, uint64_t storedBytes) {
    int64_t byCtas = ctas * progressParts / std::max<int64_t>(launch.ctas, 1);
    int64_t byOutput = std::min(storedBytes / output, 1.0) * (progressParts - 1);
    if (launch.progress)
      launch.progress(std::max(byCtas, byOutput), progressParts);
  };
}

/// A module, decoded.
struct Code {
  explicit Code(const runtime::Variant &variant) : module(ptx::parse(variant.ptx)) {
    for (size_t i = 0; i < variant.steps.size(); ++i)
      if (const auto *step = std::get_if<runtime::LaunchStep>(&variant.steps[i])) {
        auto entry = std::ranges::find(module.entries, step->entry, &ptx::Entry::name);
        require(entry != module.entries.end(), "the PTX has no entry point '{}'", step->entry);
        checkStep(*step, *entry);
        kernels.emplace(i, decode(module, *entry));
      }
  }

  ptx::Module module;
  std::map<size_t, Kernel> kernels; ///< By step.
};

/// A launch. It may outlive its program, since the next one on its stream is checked against it.
struct Run {
  Run(std::shared_ptr<const Code> code, Grid grid)
      : code(std::move(code)), grid(std::move(grid)), history(this->grid) {}

  std::shared_ptr<const Code> code;
  Grid grid;
  GlobalHistory history;
};

/// For each stream, the launches that a card might still be running, oldest first.
class Streams {
public:
  using Runs = std::vector<std::unique_ptr<Run>>;

  Runs take(void *stream) {
    std::scoped_lock lock(mutex);
    auto node = unfinished.extract(stream);
    return node ? std::move(node.mapped()) : Runs();
  }

  void put(void *stream, Runs runs) {
    std::scoped_lock lock(mutex);
    unfinished[stream] = std::move(runs);
  }

  void finishAll() {
    std::scoped_lock lock(mutex);
    unfinished.clear();
  }

private:
  std::mutex mutex;
  std::map<void *, Runs> unfinished;
};

class Program final : public runtime::Program {
public:
  Program(const runtime::Variant &variant, const Options &options, Streams &streams)
      : variant(variant), options(options), streams(streams),
        code(std::make_shared<const Code>(variant)) {}

  int64_t residentCtas(size_t step) const override {
    int32_t clusterSize = stepAt(step).clusterSize;
    return options.residentClusters(clusterSize) * clusterSize;
  }

  void launch(const runtime::Launch &launch) const override {
    auto run = std::make_unique<Run>(code, gridOf(launch));
    Streams::Runs runs = streams.take(launch.stream);
    if (!stepAt(launch.step).awaitsPredecessor)
      runs.clear();
    std::vector<const GlobalHistory *> predecessors;
    for (const std::unique_ptr<Run> &earlier : runs)
      predecessors.push_back(&earlier->history);

    if (runGrid(run->grid, run->history, std::move(predecessors), progressOf(launch)))
      runs.clear();
    else if (runs.size() == maxOverlappingLaunches)
      runs.erase(runs.begin());
    runs.push_back(std::move(run));
    streams.put(launch.stream, std::move(runs));
  }

private:
  Grid gridOf(const runtime::Launch &launch) const {
    const runtime::LaunchStep &step = stepAt(launch.step);
    const Kernel &kernel = code->kernels.at(launch.step);
    require(launch.ctas % step.clusterSize == 0, "{} blocks don't make whole clusters of {}",
            launch.ctas, step.clusterSize);
    Grid grid{.kernel = kernel,
              .ctas = launch.ctas,
              .threads = step.threads,
              .clusterSize = step.clusterSize,
              .dynamicSharedBytes = static_cast<uint32_t>(step.sharedBytes),
              .parameters = packParameters(kernel.entry, launch),
              .seed = launch.seed,
              .options = options};
    for (const runtime::Tensor &tensor : launch.tensors)
      grid.memory.add(tensor);
    grid.memory.add("the workspace", launch.workspace, /*writable=*/true);
    for (const ptx::GlobalVariable &variable : code->module.globals)
      grid.memory.add("variable '" + variable.name + "'", variable.bytes, /*writable=*/false);
    return grid;
  }

  const runtime::LaunchStep &stepAt(size_t step) const {
    return std::get<runtime::LaunchStep>(variant.steps.at(step));
  }

  const runtime::Variant &variant;
  Options options;
  Streams &streams;
  std::shared_ptr<const Code> code;
};

class Device final : public runtime::Device {
public:
  explicit Device(const Options &options)
      : runtime::Device({RADDLE_DEVICE_SIMULATOR, "simulator", "sm_90a", options.multiprocessors}),
        options(options) {}

  std::unique_ptr<runtime::Program> load(const runtime::Variant &variant) override {
    return std::make_unique<Program>(variant, options, streams);
  }

  runtime::TensorMap encode(const runtime::TensorMapDescription &description) override {
    return TensorMap::encode(description);
  }

  // On a card these wait for earlier launches, so they end any overlap.

  void free(void *memory) noexcept override {
    streams.finishAll();
    runtime::Device::free(memory);
  }
  void write(void *memory, const void *host, size_t bytes) override {
    streams.finishAll();
    runtime::Device::write(memory, host, bytes);
  }
  void read(void *host, const void *memory, size_t bytes) override {
    streams.finishAll();
    runtime::Device::read(host, memory, bytes);
  }
  void poison(std::span<std::byte> memory) override {
    std::ranges::fill(memory, std::byte{0xFF}); // NaN, as on the interpreter.
  }
  void clear(void *memory, size_t bytes, void *stream) override {
    streams.take(stream);
    runtime::Device::clear(memory, bytes, stream);
  }
  void synchronize(void *stream) override { streams.take(stream); }

private:
  Options options;
  Streams streams;
};

} // namespace

std::unique_ptr<runtime::Device> createDevice(const Options &options) {
  return std::make_unique<Device>(options);
}

std::unique_ptr<runtime::Device> createDevice() {
  Options options;
  if (const char *text = std::getenv("RADDLE_SIM_SMS"); text && *text) {
    const char *end = text + std::strlen(text);
    auto [stop, error] = std::from_chars(text, end, options.multiprocessors);
    if (error != std::errc() || stop != end || options.multiprocessors < 1 ||
        options.multiprocessors > maxMultiprocessors)
      throw runtime::Error(RADDLE_INVALID_ARGUMENT,
                           fmt::format("RADDLE_SIM_SMS must be a number from 1 to {}, not '{}'",
                                       maxMultiprocessors, text));
  }
  return createDevice(options);
}

} // namespace raddle::simulator
