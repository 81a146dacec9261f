#include "tests/simulator/harness.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <fmt/core.h>
#include <random>

namespace raddle::simulator::testing {

using runtime::ElementType;

Matrix::Matrix(int64_t rows, int64_t columns, ElementType type)
    : rows(rows), columns(columns), type(type), bytes(rows * columns * runtime::byteWidth(type)) {}

float Matrix::get(int64_t row, int64_t column) const {
  int64_t size = runtime::byteWidth(type);
  uint32_t bits = 0;
  std::memcpy(&bits, &bytes[(row * columns + column) * size], size);
  if (type == ElementType::F16)
    return std::bit_cast<float>((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13) * 0x1p112F;
  return std::bit_cast<float>(type == ElementType::BF16 ? bits << 16 : bits);
}

void Matrix::set(int64_t row, int64_t column, float value) {
  int64_t size = runtime::byteWidth(type);
  auto bits = std::bit_cast<uint32_t>(type == ElementType::F16 ? value * 0x1p-112F : value);
  if (type == ElementType::F16)
    bits = (bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF);
  if (type == ElementType::BF16)
    bits = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  std::memcpy(&bytes[(row * columns + column) * size], &bits, size);
}

Matrix &Matrix::randomize(uint32_t seed) {
  std::mt19937 random(seed);
  for (int64_t i = 0; i < rows * columns; ++i)
    set(0, i, static_cast<float>(random() % 7) - 3);
  return *this;
}

runtime::Tensor Matrix::tensor(std::string_view name, runtime::Access access) {
  return {name, access, type, bytes.data(), 2, {rows, columns}, {columns, 1}};
}

float Minifloat::decode(uint32_t code) const {
  int32_t one = 1 << mantissaBits;
  int32_t exponent = code >> mantissaBits & ((1 << exponentBits) - 1);
  int32_t bias = (1 << (exponentBits - 1)) - 1;
  float magnitude = std::ldexp(static_cast<float>(code % one + (exponent ? one : 0)),
                               std::max(exponent, 1) - bias - mantissaBits);
  return code >> (bits() - 1) & 1 ? -magnitude : magnitude;
}

uint8_t Minifloat::encode(float value) const {
  uint32_t sign = 1 << (bits() - 1);
  uint32_t code = 0;
  for (uint32_t step = sign / 2; step; step /= 2)
    code += decode(code + step) <= std::abs(value) ? step : 0;
  EXPECT_EQ(decode(code), std::abs(value)) << name;
  return code | (value < 0 ? sign : 0);
}

Matrix Minifloat::pack(const Matrix &values) const {
  int64_t perByte = 8 / bits();
  Matrix packed(values.rows, values.columns / perByte, ElementType::Bool);
  for (int64_t i = 0; i < values.rows * values.columns; ++i)
    packed.bytes[i / perByte] |= std::byte(encode(values.get(0, i)) << i % perByte * bits());
  return packed;
}

Matrix randomBytes(int64_t rows, uint32_t seed) {
  Matrix matrix(rows, 32, runtime::ElementType::U8);
  std::mt19937 random(seed);
  for (std::byte &byte : matrix.bytes)
    byte = static_cast<std::byte>(random());
  return matrix;
}

int32_t dotOfBytes(const Matrix &a, bool aIsSigned, const Matrix &b, bool bIsSigned, int64_t i,
                   int64_t j) {
  auto valueOf = [](std::byte byte, bool isSigned) {
    return isSigned ? int32_t{static_cast<int8_t>(byte)} : static_cast<int32_t>(byte);
  };
  int32_t sum = 0;
  for (int64_t k = 0; k < 32; ++k)
    sum += valueOf(a.bytes[i * 32 + k], aIsSigned) * valueOf(b.bytes[j * 32 + k], bIsSigned);
  return sum;
}

Matrix transposed(const Matrix &matrix) {
  Matrix result(matrix.columns, matrix.rows, matrix.type);
  for (int64_t i = 0; i < matrix.rows; ++i)
    for (int64_t j = 0; j < matrix.columns; ++j)
      result.set(j, i, matrix.get(i, j));
  return result;
}

double dot(const Matrix &a, const Matrix &b, int64_t i, int64_t j) {
  double sum = 0;
  for (int64_t k = 0; k < a.columns; ++k)
    sum += a.get(i, k) * b.get(k, j);
  return sum;
}

Matrix product(const Matrix &a, const Matrix &b) {
  Matrix result(a.rows, b.columns);
  std::vector<float> right(b.rows * b.columns);
  for (size_t i = 0; i < right.size(); ++i)
    right[i] = b.get(0, i);
  for (int32_t i = 0; i < a.rows; ++i) {
    std::vector<float> sums(b.columns);
    for (int32_t k = 0; k < a.columns; ++k)
      std::transform(sums.begin(), sums.end(), &right[k * b.columns], sums.begin(),
                     [left = a.get(i, k)](float sum, float value) { return sum + left * value; });
    for (int32_t j = 0; j < b.columns; ++j)
      result.set(i, j, sums[j]);
  }
  return result;
}

Matrix attend(const Matrix &q, const Matrix &k, const Matrix &v, double scale) {
  Matrix result(q.rows, v.columns), keys = transposed(k);
  for (int64_t i = 0; i < q.rows; ++i) {
    std::vector<double> sums(v.columns);
    double total = 0;
    for (int64_t key = 0; key < k.rows; ++key) {
      double weight = std::exp(scale * dot(q, keys, i, key));
      total += weight;
      for (int64_t d = 0; d < v.columns; ++d)
        sums[d] += weight * v.get(key, d);
    }
    for (int64_t d = 0; d < v.columns; ++d)
      result.set(i, d, sums[d] / total);
  }
  return result;
}

std::string mismatch(const Matrix &actual, const Matrix &expected, float tolerance) {
  for (int64_t i = 0; i < actual.rows; ++i)
    for (int64_t j = 0; j < actual.columns; ++j)
      if (!(std::abs(actual.get(i, j) - expected.get(i, j)) <= tolerance))
        return fmt::format("wrong result: {} for {} at {}, {}", actual.get(i, j),
                           expected.get(i, j), i, j);
  return "";
}

void Simulation::addMap(Matrix &matrix, uint32_t boxRows, uint32_t boxColumns,
                        int32_t swizzleBytes) {
  uint64_t size = runtime::byteWidth(matrix.type);
  tensors.push_back(matrix.tensor("matrix", runtime::Access::InOut));
  addMap({matrix.type,
          matrix.bytes.data(),
          2,
          {static_cast<uint64_t>(matrix.columns), static_cast<uint64_t>(matrix.rows)},
          {size, matrix.columns * size},
          {boxColumns, boxRows},
          swizzleBytes});
}

void Simulation::addMap(const runtime::TensorMapDescription &description) {
  addValue(createDevice(options)->encode(description));
}

std::string Simulation::runModule(const std::string &ptx) {
  runtime::Variant variant{.ptx = ptx, .steps = {step}};
  std::vector<std::span<const std::byte>> spans(parameters.begin(), parameters.end());
  runtime::Launch whole = launch;
  whole.parameters = spans;
  whole.tensors = tensors;
  try {
    (device ? device : createDevice(options))->load(variant)->launch(whole);
  } catch (const runtime::Error &error) {
    EXPECT_EQ(error.status, RADDLE_KERNEL_FAULT);
    return error.what();
  }
  return "";
}

std::string KernelTest::run(std::string body) {
  for (size_t at = 0; (at = body.find("WAIT(", at)) != std::string::npos;) {
    size_t comma = body.find(',', at);
    size_t end = body.find(')', at);
    body.replace(at, end + 1 - at,
                 fmt::format("{{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 "
                             "done, [{}], {}; @!done bra again; }}",
                             body.substr(at + 5, comma - at - 5),
                             body.substr(comma + 1, end - comma - 1)));
  }
  std::string mapParameters;
  std::string mapAddresses;
  for (size_t i = 0; i < parameters.size(); ++i) {
    mapParameters += fmt::format(".param .align 64 .b8 map{}[128], ", i);
    mapAddresses += fmt::format("mov.b64 %map{0}, map{0}; cvta.param.u64 %map{0}, %map{0};", i);
  }

  Simulation simulation = *this;
  simulation.addValue(out.data());
  simulation.tensors.push_back({"out",
                                runtime::Access::InOut,
                                ElementType::I32,
                                reinterpret_cast<std::byte *>(out.data()),
                                1,
                                {std::ssize(out)},
                                {1}});
  return simulation.runModule(fmt::format(R"(
    .version 9.0
    .target {}
    .address_size 64
    // raddle.role producer 0 1
    // raddle.role consumer 1 7
    // raddle.buffer data 0 16384
    // raddle.barrier ready 16384 2
    .extern .shared .align 1024 .b8 memory[];
    {}
    .visible .entry test({} .param .u64 .ptr .global .align 1 out) {}
    {{
      .reg .pred %first, %p<200>;
      .reg .b16 %h<200>;
      .reg .b32 %t, %s, %bar, %r<200>;
      .reg .b64 %out, %mine, %map<4>, %d<200>;
      .loc 1 1 1
      mov.u32 %t, %tid.x;
      setp.eq.u32 %first, %t, 0;
      mov.u32 %s, memory;
      add.u32 %bar, %s, 16384;
      ld.param.u64 %out, [out];
      mad.wide.u32 %mine, %t, 4, %out;
      {}
      {}
      ret;
    }}
    .file 1 "test.tile"
  )",
                                          target, declarations, mapParameters, directives,
                                          mapAddresses, body));
}

void KernelTest::expectClean(const std::string &body) {
  for (launch.seed = 0; launch.seed < seeds; ++launch.seed)
    ASSERT_EQ(run(body), "") << "seed " << launch.seed;
}

void KernelTest::expectFault(const std::string &body,
                             std::initializer_list<std::string_view> parts) {
  for (launch.seed = 0; launch.seed < seeds; ++launch.seed)
    ASSERT_TRUE(mentions(run(body), parts)) << "seed " << launch.seed << " of " << body;
}

::testing::AssertionResult mentions(const std::string &message,
                                    std::initializer_list<std::string_view> parts) {
  for (std::string_view part : parts)
    if (message.find(part) == std::string::npos)
      return ::testing::AssertionFailure() << "no \"" << part << "\" in \"" << message << "\"";
  return ::testing::AssertionSuccess();
}

std::string registers(int32_t first, int32_t count) {
  std::string list;
  for (int32_t i = 0; i < count; ++i)
    list += fmt::format("{}%r{}", i ? ", " : "{", first + i);
  return list + "}";
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

} // namespace raddle::simulator::testing
