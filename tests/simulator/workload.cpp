#include "tests/simulator/workload.h"

#include "runtime/kernel.h"

#include <algorithm>

namespace raddle::simulator::testing {

runtime::Artifact contiguousVariantOf(const raddle::Kernel &kernel) {
  runtime::Artifact artifact = runtime::readArtifact(kernel.emit(RADDLE_FORMAT_ARTIFACT));
  artifact.variants.resize(1);
  return artifact;
}

std::string launchWithPtx(runtime::Artifact artifact, const std::string &ptx,
                          const std::shared_ptr<runtime::Device> &device,
                          const Arguments &arguments, uint64_t seed) {
  std::vector<raddle_value> values;
  std::ranges::transform(arguments, std::back_inserter(values), &Value::get);
  artifact.variants.front().ptx = ptx;
  try {
    runtime::loadKernel(std::move(artifact))
        ->launch(device, values, LaunchOptions{.seed = seed}.get());
  } catch (const runtime::Error &error) {
    return error.what();
  }
  return "";
}

Workload::Workload(const char *file, const std::map<std::string, std::string> &tiles,
                   int clusterSize, const char *target) {
  CompileOptions options{
      .parameters = tiles,
      .schedule = {{"cluster", std::to_string(clusterSize)}, {"split", "1"}, {"pack", "1"}},
      .targets = target,
      .ignoreTuning = true};
  artifact =
      contiguousVariantOf(compileFile(std::filesystem::path(KERNEL_LIBRARY) / file, options));
}

Workload Workload::gemm(int64_t m, int64_t n, int64_t k, const char *target) {
  Workload workload("gemm.tile", {{"BM", "128"}, {"BN", "256"}, {"BK", "64"}}, 2, target);
  Matrix a = Matrix(m, k).randomize(1), b = Matrix(n, k).randomize(2);
  workload.expected = product(a, transposed(b));
  workload.tensors = {a, b, Matrix(m, n)};
  return workload;
}

Workload Workload::attention(int64_t queries, int64_t keys, int clusterSize, const char *target) {
  constexpr int64_t width = 128;
  Workload workload("attention.tile", {{"BM", "128"}, {"BN", "128"}}, clusterSize, target);
  Matrix q = Matrix(queries, width).randomize(1), k = Matrix(keys, width).randomize(2),
         v = Matrix(keys, width).randomize(3);
  workload.scale = 0.0625;
  workload.tolerance = 0.03;
  workload.expected = attend(q, k, v, *workload.scale);
  workload.tensors = {q, k, v, Matrix(queries, width)};
  return workload;
}

std::string Workload::run(const std::string &ptx, const Options &options, uint64_t seed) {
  Arguments arguments;
  for (Matrix &each : tensors) {
    using Shape = std::vector<int64_t>;
    Shape shape = scale ? Shape{1, each.rows, 1, each.columns} : Shape{each.rows, each.columns};
    arguments.emplace_back(Tensor{each.bytes.data(), RADDLE_BF16, shape});
  }
  if (scale)
    arguments.emplace_back(*scale);
  std::ranges::fill(tensors.back().bytes, std::byte(0xFF));
  return launchWithPtx(artifact, ptx, createDevice(options), arguments, seed);
}

} // namespace raddle::simulator::testing
