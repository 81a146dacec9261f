// The runtime's arithmetic, held against plain definitions.

#include "runtime/describe.h"
#include "runtime/launch.h"
#include "runtime/overlap.h"
#include "tests/runtime/sample.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

namespace raddle::runtime {
namespace {

using test::apply;
using test::number;
using test::Op;

const Bindings nothing;

int64_t value(const Expr &expr) { return Evaluator(nothing).integer(expr); }

Tensor view(uintptr_t address, ElementType type, const std::vector<int64_t> &shape,
            const std::vector<int64_t> &strides) {
  Tensor tensor{.type = type,
                .data = reinterpret_cast<std::byte *>(address),
                .rank = static_cast<int32_t>(shape.size())};
  std::ranges::copy(shape, tensor.shape.begin());
  std::ranges::copy(strides, tensor.strides.begin());
  return tensor;
}

/// The address of every byte of every element.
std::vector<int64_t> bytesOf(const Tensor &tensor) {
  std::vector<int64_t> bytes(byteWidth(tensor.type));
  std::iota(bytes.begin(), bytes.end(), reinterpret_cast<int64_t>(tensor.data));
  for (int32_t axis = 0; axis < tensor.rank; ++axis)
    for (int64_t byte : std::exchange(bytes, {}))
      for (int64_t i = 0; i < tensor.shape[axis]; ++i)
        bytes.push_back(byte + i * tensor.strides[axis] * byteWidth(tensor.type));
  return bytes;
}

Tensor randomView(std::mt19937 &random) {
  auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  ElementType type =
      std::array{ElementType::Bool, ElementType::F16, ElementType::F32}[between(0, 2)];
  Tensor tensor = view(4096 + between(0, 12) * byteWidth(type), type, {}, {});
  tensor.rank = between(0, 3);
  for (int32_t axis = 0; axis < tensor.rank; ++axis) {
    tensor.shape[axis] = between(0, 5);
    tensor.strides[axis] = tensor.shape[axis] == 1 ? 0 : between(-9, 16);
  }
  return tensor;
}

TEST(Evaluate, DivisionRoundsDown) {
  for (int64_t a = -9; a <= 9; ++a)
    for (int64_t b : {-4, -1, 1, 3}) {
      auto quotient = static_cast<int64_t>(std::floor(double(a) / double(b)));
      EXPECT_EQ(value(apply(Op::Div, number(a), number(b))), quotient);
      EXPECT_EQ(value(apply(Op::Mod, number(a), number(b))), a - quotient * b);
    }
  EXPECT_EQ(value(apply(Op::Div, number(INT64_MIN), number(-1))), INT64_MIN);
}

TEST(Evaluate, DivisionByZeroCountsOnlyWhereItMatters) {
  Expr quotient = apply(Op::Div, number(7), number(0));
  Evaluator evaluator(nothing);
  EXPECT_EQ(evaluator.integer(apply(Op::Or, number(1), quotient)), 1);
  EXPECT_EQ(evaluator.integer(Expr::apply(Op::Select, {number(0), quotient, number(5)})), 5);
  EXPECT_FALSE(evaluator.dividedByZero());
  EXPECT_EQ(evaluator.integer(quotient), 0);
  EXPECT_TRUE(evaluator.dividedByZero());
}

TEST(Evaluate, BitsAreThoseOfTwosComplement) {
  EXPECT_EQ(value(apply(Op::BitAnd, number(-4), number(6))), 4);
  EXPECT_EQ(value(apply(Op::BitOr, number(-4), number(6))), -2);
  EXPECT_EQ(value(apply(Op::BitXor, number(-4), number(6))), -6);
}

TEST(Evaluate, AShiftDoublesOrHalvesOncePerStep) {
  for (int64_t start : std::initializer_list<int64_t>{0, 1, -1, 77, -77, INT64_MAX, INT64_MIN}) {
    int64_t doubled = start, halved = start;
    for (int64_t count = 0; count < 70; ++count) {
      EXPECT_EQ(value(apply(Op::ShiftLeft, number(start), number(count))), doubled);
      EXPECT_EQ(value(apply(Op::ShiftRight, number(start), number(count))), halved);
      doubled = value(apply(Op::Mul, number(doubled), number(2)));
      halved = value(apply(Op::Div, number(halved), number(2)));
    }
    for (int64_t count : {int64_t{-1}, int64_t{1} << 32, INT64_MIN}) {
      EXPECT_EQ(value(apply(Op::ShiftLeft, number(start), number(count))), 0);
      EXPECT_EQ(value(apply(Op::ShiftRight, number(start), number(count))), start < 0 ? -1 : 0);
    }
  }
}

TEST(Describe, OperatorsBindAsInPython) {
  Expr tighterFirst = number(0), looserFirst = number(0);
  std::array loosening{Op::Add, Op::ShiftLeft, Op::BitAnd, Op::BitXor, Op::BitOr, Op::Equal};
  for (size_t i = 0; i < loosening.size(); ++i) {
    tighterFirst = apply(loosening[i], tighterFirst, number(1));
    looserFirst = apply(loosening.rbegin()[i], looserFirst, number(1));
  }
  EXPECT_EQ(describe(tighterFirst, {}), "0 + 1 << 1 & 1 ^ 1 | 1 == 1");
  EXPECT_EQ(describe(looserFirst, {}), "(((((0 == 1) | 1) ^ 1) & 1) << 1) + 1");
  Expr shift = apply(Op::ShiftRight, number(8), number(1));
  EXPECT_EQ(describe(apply(Op::ShiftLeft, shift, shift), {}), "8 >> 1 << (8 >> 1)");
}

TEST(Evaluate, FloatsSaturateAndPassNaNOn) {
  auto real = [](double x) { return Expr{.op = Op::Real, .real = x}; };
  EXPECT_EQ(value(Expr::apply(Op::ToInteger, {real(1e30)})), INT64_MAX);
  EXPECT_EQ(value(Expr::apply(Op::ToInteger, {real(-INFINITY)})), INT64_MIN);
  EXPECT_EQ(value(Expr::apply(Op::ToInteger, {real(-2.9)})), -2);
  for (const Expr &expr : {apply(Op::Max, real(1), real(NAN)), apply(Op::Min, real(NAN), real(1))})
    EXPECT_TRUE(std::isnan(Evaluator(nothing).evaluate(expr).real()));
}

TEST(Evaluate, FastDivisorsDivide) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    int64_t divisor = (random() >> (1 + trial % 31)) + 1;
    int64_t multiplier = value(Expr::apply(Op::DivisorMultiplier, {number(divisor)}));
    int64_t shift = value(Expr::apply(Op::DivisorShift, {number(divisor)}));
    ASSERT_LE(multiplier, UINT32_MAX);
    for (int64_t n : {divisor - 1, int64_t(random() >> 1), int64_t{INT32_MAX}})
      ASSERT_EQ((n + (n * multiplier >> 32)) >> shift, n / divisor) << n << " / " << divisor;
  }
}

/// Argument 0 is an integer, and argument 1 a float.
Expr randomExpr(std::mt19937 &random, bool isReal, int depth) {
  auto among = [&]<typename T>(std::initializer_list<T> list) {
    return list.begin()[random() % list.size()];
  };
  auto operand = [&](bool real) { return randomExpr(random, real, depth - 1); };
  if (depth == 0 && isReal)
    return among({Expr::leaf(Op::Scalar, 1),
                  Expr{.op = Op::Real, .real = among({0.0, -0.0, 0.3, -7.0, 1e30})}});
  if (depth == 0)
    return among({Expr::leaf(Op::Scalar, 0), test::dimension(0), Expr::leaf(Op::ResidentCtas),
                  number(among.operator()<int64_t>({0, 1, -1, 3, INT64_MIN}))});
  bool onReals = random() % 2;
  switch (random() % (isReal ? 3 : 6)) {
  case 0:
    return Expr::apply(among({Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Mod, Op::Min, Op::Max}),
                       {operand(isReal), operand(isReal)});
  case 1:
    return Expr::apply(Op::Select, {operand(false), operand(isReal), operand(isReal)});
  case 2:
    return Expr::apply(isReal ? Op::ToReal : Op::ToInteger, {operand(!isReal)});
  case 3:
    return Expr::apply(among({Op::Equal, Op::Less, Op::LessEqual}),
                       {operand(onReals), operand(onReals)});
  case 4:
    return Expr::apply(
        among({Op::And, Op::Or, Op::BitAnd, Op::BitOr, Op::BitXor, Op::ShiftLeft, Op::ShiftRight}),
        {operand(false), operand(false)});
  default:
    return Expr::apply(among({Op::Not, Op::DivisorMultiplier, Op::DivisorShift}), {operand(false)});
  }
}

TEST(Evaluate, AListAgreesWithTheTreesAndSharesTheirParts) {
  Bindings bindings{{Number(int64_t{-5}), Number(2.5F)}, {70}};
  Evaluator evaluator(bindings, 132);
  Signature signature{.arguments = {{"n", ElementType::I64}, {"x", ElementType::F32}}};
  ExprList list(signature);
  std::mt19937 random(4);
  for (int trial = 0; trial < 2000; ++trial) {
    bool isReal = trial % 2;
    Expr expr = randomExpr(random, isReal, trial % 5);
    uint32_t position = list.add(expr);
    std::vector<int64_t> words = list.initialWords();
    ASSERT_EQ(list.add(expr), position);
    ASSERT_EQ(list.initialWords().size(), words.size());

    evaluator.evaluate(list, words);
    Word listed{words[position]}, expected = evaluator.evaluate(expr);
    ASSERT_EQ(expected.isReal, isReal) << trial;
    if (isReal && std::isnan(listed.real()))
      ASSERT_TRUE(std::isnan(expected.real())) << trial;
    else
      ASSERT_EQ(listed.bits, expected.bits) << trial;
  }
}

TEST(Overlap, AgreesWithListingEveryByte) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 20000; ++trial) {
    Tensor first = randomView(random);
    Tensor second = randomView(random);
    std::vector<int64_t> bytes = bytesOf(first);
    std::set<int64_t> distinct(bytes.begin(), bytes.end());
    ASSERT_EQ(overlapsItself(first), distinct.size() < bytes.size()) << trial;
    ASSERT_EQ(overlap(first, second),
              std::ranges::any_of(bytesOf(second), [&](int64_t b) { return distinct.contains(b); }))
        << trial;
  }
}

TEST(Overlap, SettlesLargeInterleavedViews) {
  // Two of the three parts of a packed [B, S, 3, H, D] buffer, then the even and odd elements.
  auto part = [](int64_t offset) {
    return view(4096 + 2 * offset, ElementType::BF16, {64, 65536, 32, 128},
                {int64_t{65536} * 12288, 12288, 128, 1});
  };
  EXPECT_FALSE(overlap(part(0), part(4096)));
  EXPECT_TRUE(overlap(part(0), part(4095)));
  EXPECT_FALSE(overlap(view(4096, ElementType::F32, {1 << 30}, {2}),
                       view(4100, ElementType::F32, {1 << 29}, {4})));
}

TEST(Classify, TellsWhatCodeMayAssume) {
  auto of = [](uintptr_t address, const std::vector<int64_t> &shape,
               const std::vector<int64_t> &strides) {
    return classify(view(address, ElementType::BF16, shape, strides));
  };
  EXPECT_EQ(of(256, {4, 64}, {64, 1}), (TensorClass{1, Alignment::Vectors}));
  EXPECT_EQ(of(256, {4, 470}, {512, 1}), (TensorClass{1, Alignment::Rows}));
  EXPECT_EQ(of(256, {1, 511}, {0, 1}), (TensorClass{1, Alignment::Rows}));
  EXPECT_EQ(of(256, {64, 4}, {1, 64}), (TensorClass{0, Alignment::Vectors}));
  EXPECT_EQ(of(256, {4, 64}, {0, 1}), (TensorClass{1, Alignment::Vectors}));
  for (const TensorClass &slow : {of(256, {4, 511}, {511, 1}), of(258, {4, 64}, {64, 1}),
                                  of(256, {0, 64}, {64, 1}), of(256, {64, 1}, {1, 0})})
    EXPECT_EQ(slow, (TensorClass{1, Alignment::Element}));
  EXPECT_EQ(of(260, {4, 64}, {64, 1}), (TensorClass{.unitAxis = 1, .wordBytes = 4}));
  for (const TensorClass &inWords : {of(256, {4, 68}, {68, 1}), of(4096, {4, 64}, {-64, 1}),
                                     of(256, {2, 64}, {int64_t{1} << 39, 1})})
    EXPECT_EQ(inWords, (TensorClass{.unitAxis = 1, .wordBytes = 8}));
  EXPECT_EQ(of(256, {4, 64}, {128, 2}), TensorClass{});
}

TEST(PackedTensors, TakeHalfAByteForEachElement) {
  Tensor columns = view(4096, ElementType::E2M1, {32, 3}, {1, 64});
  EXPECT_EQ(columns.hull().end, 4096U + 2 * 32 + 16);
  EXPECT_FALSE(overlap(columns, view(4096 + 16, ElementType::E2M1, {32, 3}, {1, 64})));
  EXPECT_TRUE(overlap(columns, view(4096 + 47, ElementType::U8, {1}, {0})));
  EXPECT_EQ(classify(columns), (TensorClass{0, Alignment::Vectors}));
  EXPECT_EQ(classify(view(4096, ElementType::E2M1, {16, 1}, {1, 0})),
            (TensorClass{0, Alignment::Rows}));
  EXPECT_EQ(classify(view(4096, ElementType::E2M1, {2, 16}, {16, 1})),
            (TensorClass{.unitAxis = 1, .wordBytes = 8}));

  TensorMapDescription map = describeMap({.axes = {0, 1}, .box = {64, 8}}, columns);
  EXPECT_EQ(std::tuple(map.type, map.extents[0], map.strideBytes[1], map.box[0], map.box[1]),
            std::tuple(ElementType::U8, 16U, 32U, 32U, 8U));
}

TEST(Classify, AdmitsItsOwnClass) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 5000; ++trial) {
    Tensor tensor = randomView(random);
    ASSERT_TRUE(admits(classify(tensor), tensor)) << trial;
  }
}

} // namespace
} // namespace raddle::runtime
