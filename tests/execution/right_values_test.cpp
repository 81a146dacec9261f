// The language's rules, held to values worked out from the manual, on the interpreter and on the
// device.
#include "tests/execution/harness.h"

#include <fmt/ranges.h>

#include <cmath>

namespace raddle::test {
namespace {

using Values = std::vector<double>;

Array vectorOf(raddle_type type, Values values) {
  Array array(type, {std::ssize(values)}, Data::Poison);
  array.values = std::move(values);
  return array;
}

template <typename Result>
struct Case {
  const char *name;
  const char *body;
  Result expected; ///< Of `y`.

  friend void PrintTo(const Case &entry, std::ostream *out) { *out << entry.name; }
};

/// The result has a digit for each element.
class IndexFromOutside : public testing::TestWithParam<Case<const char *>> {};

TEST_P(IndexFromOutside, IsOutsideToo) {
  Kernel kernel = compile(fmt::format(R"(
    fn twice(t) {{ return t + t }}
    kernel k(ids: i32[T], x: f32[T], table: i32[R], inout y: i32[S]) {{
      parallel t in tiles(T, 4) {{ {} }}
    }})",
                                      GetParam().body));
  for (const Device *on : {&interpreter(), &device()}) {
    Array ids = vectorOf(RADDLE_I32, {3, 1, 2}), x = vectorOf(RADDLE_F32, {0.3, 0.9, 0.3});
    Array table = vectorOf(RADDLE_I32, {7, 6, 5, 4}), y(RADDLE_I32, {8}, 0);
    run(kernel, {&ids, &x, &table, &y}, {}, *on);
    EXPECT_EQ(fmt::to_string(fmt::join(y.values, "")), GetParam().expected)
        << (on == &device() ? "compiled" : "interpreted");
  }
}

// `t` covers ids = [3, 1, 2] and one element more.
const Case<const char *> outsideCases[] = {
    {"Scatter", "y[ids[t]] = 1", "01110000"},
    {"Arithmetic", "y[twice(ids[t]) + 1] = 1", "00010101"},
    {"Clamp", "y[min(max(ids[t], 0), S - 1)] = 1", "01110000"},
    {"HistogramOfFloats", "y[i32(x[t] * 4)] += 1", "02010000"},
    {"HistogramOfOneBin", "y[ids[t] % 1] += 1; y[ids[t] * 0 + 1] += 1", "33000000"},
    {"Cancelled", "let i = i64(ids[t]); y[i - i] += 1; y[1 + i - i] += 1; y[2 + i32(i != i)] += 1",
     "33300000"},
    {"MaximumOfARow",
     "let pairs = concat(ids[t, None], ids[t, None], 1)\n"
     "y[rowmax(pairs)[:, 0]] += 1; y[rowmin(pairs + 4)[:, 0]] += 1",
     "01110111"},
    {"BothConditions", "y[i64(x[t] > 0.1 && x[t] < 0.5)] += 1", "12000000"},
    {"ViewsEnd", "for i in 5 { y[ids[i]:ids[i] + 1][0] += 1 }", "01110000"},
    {"Condition", "y[where(x[t] > 0.5, 1, 0)] += 1", "21000000"},
    {"Gather", "y[t] = table[ids[t]]", "46500000"},
    {"GatherThenScatter", "y[table[ids[t] + 1]] += 1", "00001100"},
    {"View", "y[ids[1:][t]] += 1", "01100000"},
    {"BeforeTheStart", "y[ids[span(-2, 4)]] += 1", "01010000"},
    {"Rearranged",
     "let m = reshape(concat(ids[t], i32(ids[t] + 4), 0), 2, 4).T\n"
     "y[interleave(m[1:, 0], m[1:, 1])] += 1",
     "01100110"},
    {"Scalar", "for i in 5 { y[ids[i]] += 1 }", "01110000"},
    {"ScalarLoad", "for i in 5 { y[i] = table[ids[i]] }", "46500000"},
    {"SpanStart", "for i in 5 { y[span(2 * ids[i], 2)] += 1 }", "00111111"},
    {"ScalarChoice", "for i in 5 { y[x[i] > 0.5 ? ids[0] : 0] += 1 }", "20010000"},
    {"ThroughALoop", "var at = ids[t]; for i in T { at += 1 }; y[at] += 1", "00001110"},
    {"ThroughABranch", "var at = zeros<i32>(4); if T > 1 { at = ids[t] }; y[at] += 1", "01110000"},
    {"RunningSum", "y[cumsum(ids[span(-1, 8)], 0)] += 1", "00011010"},

    // What is not elementwise arithmetic sees a plain zero.
    {"UnlessNotChosen", "y[where(cols(t)[0, :] < T, ids[t], 7)] += 1", "01110001"},
    {"UnlessAGuardDecides",
     "let inside = cols(t)[0, :] < T\n"
     "y[i64(inside && x[t] > 0.5)] += 1; y[2 + i64(x[t] > 0.5 || !inside)] += 1",
     "31220000"},
    {"UnlessPartOfAMaximum", "y[rowmax(ids[None, t])[:, 0]] += 1", "00010000"},
    {"UnlessSummed", "y[sum(ids[t], 0)] += 1; y[sum(ids[span(3, 1)], 0)] += 1", "10000010"},
    {"UnlessARangesBound", "for i in ids[t.start - 1]:ids[t.start] { y[i] += 1 }", "11100000"},
    {"UnlessAViewsStart", "y[ids[t.start - 1]:ids[t.start]][t] = 1", "11100000"},
    {"UnlessItSteersABranch", "var at = 5; if ids[T] > 0 { at = 6 }; y[at] = 1", "00000100"},
    {"StaticLoopFromMemory",
     "let lo = i64(ids[0]); for i in static lo:lo + 2 { y[i] = i - lo + 1 }", "00012000"},
    {"SizesStillFold", "y[span(0, 2 + T * 0 + T % 1)] = 1", "11000000"},
    {"StaticStencil", "for i in static 3 { y[i - 1] = i32(f32(i / 2)) + 1 }", "12000000"},
    {"StaticLoopOverASpan",
     "for i in static t.start:t.end { y[span(i, 1)] = table[t][i - t.start:][:1] }", "76540000"},
};

INSTANTIATE_TEST_SUITE_P(RightValues, IndexFromOutside, testing::ValuesIn(outsideCases),
                         testing::PrintToStringParamName());

TEST(RightValues, ViewAtAnIndexFromOutsideIsEmpty) {
  Kernel kernel = compile(R"(
    kernel k(ids: i32[T], inout rows: i32[4, 2], inout pages: i32[4, 2]) {
      parallel i in T + 2 {
        rows[ids[i]][:] += 1
        pages[span(ids[i], 1)][span(0, 1), :] += 1
      }
    })");
  for (const Device *on : {&interpreter(), &device()}) {
    Array ids = vectorOf(RADDLE_I32, {3, 1}), rows(RADDLE_I32, {4, 2}, 0), pages = rows;
    run(kernel, {&ids, &rows, &pages}, {}, *on);
    EXPECT_EQ(rows.values, Values({0, 0, 1, 1, 0, 0, 1, 1}));
    EXPECT_EQ(pages.values, rows.values);
  }
}

TEST(RightValues, PageFromOutsideItsTableIsZerosToADot) {
  Kernel kernel = compile(R"(
    kernel k(p: f16[64, 64], v: f16[P, 32, 64], table: i32[N], out o: f32[64, 64]) {
      parallel i in 1 { o[:, :] = dot(p[:, :], reshape(v[table[span(0, 2)], :, :], 64, 64)) }
    })");
  for (const Device *on : {&interpreter(), &device()}) {
    Array p(RADDLE_F16, {64, 64}, 1), v(RADDLE_F16, {2, 32, 64}, Data::Poison);
    Array table = vectorOf(RADDLE_I32, {1}), o(RADDLE_F32, {64, 64}, Data::Poison);
    std::fill(v.values.begin() + v.position({1}), v.values.end(), 1);
    run(kernel, {&p, &v, &table, &o}, {}, *on);
    EXPECT_EQ(o.values, Values(o.values.size(), 32));
  }
}

TEST(RightValues, ScratchThatNoStoreReachedIsNanOnTheCpu) {
  Kernel kernel = compile(R"(
    kernel k(out y: f32[2]) {
      scratch kept: f32[2]
      parallel i in 1 { kept[0] = 3 }
      parallel i in 1 { y[:] = kept[:] }
    })");
  for (const Device &on : {interpreter(), Device(RADDLE_DEVICE_SIMULATOR)}) {
    Array y = vectorOf(RADDLE_F32, {0, 0});
    run(kernel, {&y}, {}, on);
    EXPECT_EQ(y.values[0], 3);
    EXPECT_TRUE(std::isnan(y.values[1]));
  }
}

class Number : public testing::TestWithParam<Case<double>> {};

TEST_P(Number, IsRight) {
  // Nothing that is made from `one` can be folded.
  Kernel kernel = compile(fmt::format(R"(
    kernel k(ones: f32[1, 1024], out y: f32[1, 1], big: f32, small: f32) {{
      parallel i in 1 {{
        let one = ones[:, :]
        y[:, :] = rowmin({})
      }}
    }})",
                                      GetParam().body));
  for (const Device *on : {&interpreter(), &device()}) {
    Array ones(RADDLE_F32, {1, 1024}, 1), y(RADDLE_F32, {1, 1}, Data::Poison);
    run(kernel, {&ones, &y, 1e30, 1e-30}, {}, *on);
    double expected = GetParam().expected;
    EXPECT_NEAR(y.values[0], expected, std::abs(expected) * 1e-6)
        << (on == &device() ? "compiled" : "interpreted");
  }
}

const Case<double> numberCases[] = {
    {"Fraction", "one * (1.0 / 128)", 0x1p-7},
    {"WholeQuotient", "one * (128 / 2) + f32(i64(7 / 2))", 67},

    {"LargeLiteral", "f32(f16(400 * one) / 100000)", roundTo(RADDLE_F16, 0.004)},
    {"SmallLiteral", "f32(f16(400 * one) * 1e-8)", roundTo(RADDLE_F16, 4e-6)},
    {"SubnormalLiteral", "f32(f16(40000 * one) * 1e-7)", roundTo(RADDLE_F16, 0.004)},
    {"LiteralPastFp8", "f32(e4m3(384 * one) / 1000)", 0.375},
    {"ComparedLiteral", "f32(e4m3(448 * one) < 1000 && f16(0 * one) < 1e-8)", 1},

    {"SumOfFp8", "f32(rowsum(e4m3(one)))", 1024},
    {"SumOfF16", "f32(colsum(f16(100 * one).T))", 102400},
    {"SumOfBf16", "f32(sum(bf16(one)[:, :257], 1))", 257},
    {"SumToAnotherType", "f32(bf16(rowsum(e2m1(one)))) + f32(i32(rowsum(e5m2(one)[:, :9])))", 1033},
    {"SumRearranged", "f32(cumsum(e4m3(one), 1).T[1023, :][None, :])", 1024},
    {"SumOfSums", "f32(colsum(rowsum(reshape(e4m3(32 * one), 32, 32))))", 32768},
    {"Mean", "f32(rowsum(f16(100 * one)) / 1024)", 100},
    {"SumRoundedOnRequest", "f32(e4m3(rowsum(e4m3(one))))", 448},

    {"TruncatedQuotient", "f32(i32(41 * one / 41))", 1},
    {"TruncatedQuotientOfTiles", "f32(i32(41 * one / (41 * one.T[:, 0][None, :])))", 1},
    {"TruncatedQuotientOfARow", "f32(i32(41 * one / rowmax(41 * one)))", 1},
    {"TruncatedMaximum", "f32(u8(rowmax(41 * one / 41) + 2))", 3},
    {"ComparedQuotient", "f32(41 * one / 41 >= 1 && 47 * one / 47 - 1 == 0)", 1},
    {"ComparedMaximum", "f32(rowmax(41 * one / 41) >= 1)", 1},
    {"ScaleRoundedUp", "f32(e8m0(448 * one / 448))", 1},
    {"UnfusedDifference", "(one * 0.1) * (one * 0.1) - rowmax(one * 0.1) * rowmax(one * 0.1)", 0},
    {"ExactProductSubtracted", "7 * one - (one + 1) * 2", 3},
    {"SubtractedFromExactProduct", "(one + 1) * -4 - 3 * one", -11},
    {"SumOfProducts", "rowsum((one[:, :1000] + 1) * (one[:, :1000] + 2))", 6000},
    {"SmallFactors", "(one + big) * small * 1e-20", 1e-20},
    {"SmallFactorAndDivisor", "(one + big) * small / 1e20", 1e-20},
};

INSTANTIATE_TEST_SUITE_P(RightValues, Number, testing::ValuesIn(numberCases),
                         testing::PrintToStringParamName());

} // namespace
} // namespace raddle::test
