// Kernels that Triton compiles, as evidence that the simulator follows the manual and not Raddle.
#pragma once

#include "tests/simulator/harness.h"

#include <deque>
#include <optional>
#include <sstream>

namespace raddle::simulator::testing {

class TritonTest : public ::testing::Test, public Simulation {
protected:
  void SetUp() override;

  /// Compiles one of triton_kernels.py for that compute capability, gives it small integers, and
  /// turns off the checks that it needs off.
  void prepare(const std::string &kernel, int32_t target);

  /// Runs that PTX in place of the kernel's own. Gives the fault's message, "wrong result…" or
  /// nothing.
  std::string run(const std::string &code);
  /// The kernel must hold those texts, and be correct under several seeds.
  void expectCorrect(const std::vector<std::string_view> &parts);

  std::string ptx;

private:
  /// How an operand is stored, where it is in 8 bits or less.
  using Storage = std::optional<Minifloat>;

  struct Matmul {
    Storage a, b;
    bool kMajor = false;
    runtime::ElementType wide = runtime::ElementType::BF16; ///< Of an operand with no storage.
  };
  void prepareMatmul(const std::string &kernel, const Matmul &matmul);
  /// With one scale for every `block` elements: UE4M3 for 16, and UE8M0 for 32.
  void prepareScaledMatmul(const std::string &kernel, Minifloat element, int32_t block);
  void prepareAttention(const std::string &kernel, Storage storage, float within);

  /// The CTAs add up the rows of a matrix, and synchronize through global memory.
  void prepareSum(const std::string &kernel);

  void compile(const std::string &kernel);
  /// Gives the rows and columns of its box.
  std::pair<uint32_t, uint32_t> addDescriptor(const Matrix &values, Storage storage = {});
  /// Adds random scales for those values, which it scales.
  void addScales(Matrix &values, int32_t block, uint32_t chunksPerStep);

  int32_t capability = 0;
  std::istringstream boxes;
  std::deque<Matrix> matrices; ///< The output is the last.
  Matrix expected{0, 0};
  float tolerance = 0;
  bool startsFromZeros = false; ///< In all but the first matrix.
};

} // namespace raddle::simulator::testing
