#include "tests/simulator/triton_harness.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fmt/core.h>
#include <map>
#include <random>

namespace raddle::simulator::testing {
namespace {

/// What Python prints with those arguments. It is asked once.
const std::string &python(const std::string &arguments) {
  static std::map<std::string, std::string> outputs;
  auto [output, fresh] = outputs.try_emplace(arguments);
  if (fresh) {
    std::string command = "python3 " + arguments;
    FILE *pipe = popen(command.c_str(), "r"); // NOLINT(bugprone-command-processor)
    for (int next = 0; pipe && (next = std::fgetc(pipe)) != EOF;)
      output->second += static_cast<char>(next);
    EXPECT_TRUE(pipe && pclose(pipe) == 0) << command;
  }
  return output->second;
}

constexpr int32_t scaledColumns = 256;

int64_t tilesOver(int64_t extent, int64_t tile) { return (extent + tile - 1) / tile; }

} // namespace

void TritonTest::SetUp() {
  if (python("-c 'import importlib.util as u; print(u.find_spec(\"triton\"))'") == "None\n")
    GTEST_SKIP() << "python3 has no Triton; scripts/test installs it";
}

void TritonTest::prepare(const std::string &kernel, int32_t target) {
  constexpr auto f32 = runtime::ElementType::F32;
  static const std::map<std::string, Matmul> unusualMatmuls = {
      {"fp8_matmul", {.a = e4m3, .b = e5m2, .kMajor = true}},
      {"transposing_fp8_matmul", {.a = e5m2, .b = e4m3}},
      {"tf32_matmul", {.kMajor = true, .wide = f32}},
      {"copying_matmul", {.kMajor = true, .wide = f32}},
      {"16x64b_matmul", {.kMajor = true}},
      {"16x128b_matmul", {.a = e4m3, .b = e4m3, .kMajor = true}},
      {"16x256b_matmul", {.kMajor = true}}};
  capability = target;
  bool isScaled = kernel.starts_with("mxfp") || kernel.starts_with("nvfp");
  // docs/simulator.md says what Triton does without.
  options.requireInitFence = false;
  options.requirePipelinedPairs = !isScaled;
  options.requirePairSync = kernel != "paired_matmul";
  options.requireOneWriter = kernel != "specialized_matmul";
  if (isScaled)
    prepareScaledMatmul(kernel, kernel == "mxfp8_matmul" ? e4m3 : e2m1,
                        kernel == "nvfp4_matmul" ? 16 : 32);
  else if (kernel == "attention")
    prepareAttention(kernel, {}, 0.02);
  else if (kernel == "fp8_attention")
    prepareAttention(kernel, e4m3, 0.12);
  else if (kernel.ends_with("_sum"))
    prepareSum(kernel);
  else
    prepareMatmul(kernel, unusualMatmuls.contains(kernel) ? unusualMatmuls.at(kernel) : Matmul{});
}

void TritonTest::compile(const std::string &kernel) {
  ptx = python(fmt::format("'{}' {} {}", TRITON_KERNELS, kernel, capability));
  boxes = std::istringstream(ptx);
  std::string comment;
  boxes >> comment >> step.entry >> step.threads >> step.sharedBytes >> step.clusterSize >> comment;
}

// Triton passes a descriptor as a map, a shape and strides.
std::pair<uint32_t, uint32_t> TritonTest::addDescriptor(const Matrix &values, Storage storage) {
  Matrix &matrix = matrices.emplace_back(storage ? storage->pack(values) : values);
  uint32_t rows = 0, columns = 0, swizzle = 0;
  boxes >> rows >> columns >> swizzle;
  addMap(matrix, rows, columns, swizzle);
  addValue(static_cast<int32_t>(matrix.rows));
  addValue(static_cast<int32_t>(matrix.columns));
  addValue(matrix.columns);
  addValue(int64_t(1));
  return {rows, columns};
}

void TritonTest::addScales(Matrix &values, int32_t block, uint32_t chunksPerStep) {
  int32_t tiles = values.rows / 128, chunks = values.columns / block / 4;
  Matrix &scales = matrices.emplace_back(tiles * chunks, 512, runtime::ElementType::Bool);
  std::mt19937 random(values.rows);
  for (int32_t i = 0; i < values.rows; ++i)
    for (int32_t s = 0; s < chunks * 4; ++s) {
      int32_t choice = random() % 3;
      float scale = block == 16 ? 0.5F * (choice + 1) : std::ldexp(1.0F, choice - 1);
      scales.bytes[(i / 128 * chunks + s / 4) * 512 + i % 32 * 16 + i % 128 / 32 * 4 + s % 4] =
          std::byte(block == 16 ? e4m3.encode(scale) : 126 + choice);
      for (int32_t k = s * block; k < (s + 1) * block; ++k)
        values.set(i, k, values.get(i, k) * scale);
    }

  uint32_t ignored = 0;
  boxes >> ignored >> ignored >> ignored;
  tensors.push_back(scales.tensor("scales", runtime::Access::In));
  uint64_t tileBytes = chunks * 512;
  addMap({scales.type,
          scales.bytes.data(),
          5,
          {256, 2, static_cast<uint64_t>(chunks), static_cast<uint64_t>(tiles), 1},
          {1, 256, 512, tileBytes, tiles * tileBytes},
          {256, 2, chunksPerStep, values.rows == scaledColumns ? 2U : 1U, 1}});
  for (int32_t extent : {1, tiles, chunks, 2, 256})
    addValue(extent);
  for (uint64_t stride : std::array<uint64_t, 5>{tiles * tileBytes, tileBytes, 512, 256, 1})
    addValue(stride);
}

void TritonTest::prepareMatmul(const std::string &kernel, const Matmul &matmul) {
  constexpr int32_t m = 200, n = 144, k = 592;
  Matrix a = Matrix(m, k, matmul.wide).randomize(1), b = Matrix(k, n, matmul.wide).randomize(2);
  expected = product(a, b);
  compile(kernel);
  addDescriptor(a, matmul.a);
  addDescriptor(matmul.kMajor ? transposed(b) : b, matmul.b);
  int64_t rows = addDescriptor(expected).first * step.clusterSize;
  addValue(n);
  addValue(k);
  launch.ctas = tilesOver(m, rows) * tilesOver(n, 128) * step.clusterSize;
}

void TritonTest::prepareScaledMatmul(const std::string &kernel, Minifloat element, int32_t block) {
  constexpr int32_t steps = 4;
  int32_t depth = 128 * 8 / element.bits();
  Matrix a = Matrix(128, steps * depth).randomize(1);
  Matrix b = Matrix(scaledColumns, steps * depth).randomize(2);
  compile(kernel);
  for (Matrix *operand : {&a, &b}) {
    addDescriptor(*operand, element);
    addScales(*operand, block, depth / block / 4);
  }
  expected = product(a, transposed(b));
  addDescriptor(expected);
  addValue(steps);
}

void TritonTest::prepareAttention(const std::string &kernel, Storage storage, float within) {
  constexpr int32_t queries = 150, keys = 273, width = 64;
  constexpr float scale = 0.125F;
  Matrix q = Matrix(queries, width).randomize(1), k = Matrix(keys, width).randomize(2),
         v = Matrix(keys, width).randomize(3);
  expected = attend(q, k, v, scale);
  tolerance = within;
  compile(kernel);
  for (const Matrix &input : {q, k, v})
    addDescriptor(input, storage);
  launch.ctas = tilesOver(queries, addDescriptor(expected).first);
  addValue(keys);
  addValue(scale);
}

void TritonTest::prepareSum(const std::string &kernel) {
  constexpr int32_t rows = 7, width = 128;
  constexpr runtime::ElementType type = runtime::ElementType::F32;
  Matrix &x = matrices.emplace_back(rows, width, type).randomize(1);
  Matrix &state = matrices.emplace_back(rows + 1, width, type);
  Matrix &total = matrices.emplace_back(1, width, type);
  expected = total;
  for (int32_t i = 0; i < rows * width; ++i)
    expected.set(0, i % width, expected.get(0, i % width) + x.get(0, i));
  startsFromZeros = true;
  compile(kernel);
  for (auto [matrix, name] : {std::pair(&x, "x"), {&total, "total"}, {&state, "state"}}) {
    tensors.push_back(matrix->tensor(name, runtime::Access::InOut));
    addValue(matrix->bytes.data());
  }
  launch.ctas = rows;
}

std::string TritonTest::run(const std::string &code) {
  Matrix &output = matrices.back();
  std::ranges::fill(output.bytes, std::byte(0xFF));
  for (size_t i = 1; startsFromZeros && i < matrices.size(); ++i)
    std::ranges::fill(matrices[i].bytes, std::byte(0));
  Simulation simulation = *this;
  for (int32_t scratchPointer = 0; scratchPointer < 2; ++scratchPointer)
    simulation.addValue(uint64_t(0));
  std::string fault = simulation.runModule(code);
  return fault.empty() ? mismatch(output, expected, tolerance) : fault;
}

void TritonTest::expectCorrect(const std::vector<std::string_view> &parts) {
  for (std::string_view part : parts)
    EXPECT_NE(ptx.find(part), std::string::npos) << part;
  for (launch.seed = 0; launch.seed < 3; ++launch.seed)
    ASSERT_EQ(run(ptx), "") << "with seed " << launch.seed;
}

} // namespace raddle::simulator::testing
