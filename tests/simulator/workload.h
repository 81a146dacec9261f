// The library's GEMM and attention, compiled by Raddle, with inputs and a reference.
#pragma once

#include "raddle/raddle.hpp"
#include "runtime/artifact.h"
#include "tests/simulator/harness.h"

#include <optional>

namespace raddle::simulator::testing {

runtime::Artifact contiguousVariantOf(const raddle::Kernel &kernel);

/// Launches that PTX in place of the artifact's own. Gives the fault's message, or nothing.
std::string launchWithPtx(runtime::Artifact artifact, const std::string &ptx,
                          const std::shared_ptr<runtime::Device> &device,
                          const Arguments &arguments, uint64_t seed = 0);

class Workload {
public:
  static Workload gemm(int64_t m, int64_t n, int64_t k, const char *target = "sm_90a");
  /// With one head of width 128.
  static Workload attention(int64_t queries, int64_t keys, int clusterSize = 1,
                            const char *target = "sm_90a");

  const std::string &ptx() const { return artifact.variants.front().ptx; }

  std::string run(const std::string &ptx, const Options &options = {}, uint64_t seed = 0);

  /// Whether the last run's output is the reference's, within rounding.
  bool correct() const { return mismatch(tensors.back(), expected, tolerance).empty(); }

private:
  Workload(const char *file, const std::map<std::string, std::string> &tiles, int clusterSize,
           const char *target);

  runtime::Artifact artifact;
  std::vector<Matrix> tensors; ///< The output is the last.
  std::optional<double> scale; ///< Only attention has one.
  Matrix expected{0, 0};
  float tolerance = 0;
};

} // namespace raddle::simulator::testing
