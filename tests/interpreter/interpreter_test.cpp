// The interpreter judges every other device, so its own results are worked out by hand here. The
// execution tests also hold it against the kernel library's formulas.
#include "tests/interpreter/fixture.h"

#include "compiler/analysis/host_expr.h"
#include "runtime/narrow_floats.h"

namespace raddle::interpreter {
namespace {

TEST_F(Interpreter, DividesTowardMinusInfinity) {
  expectScalar("-7 * one / 2", -4);
  expectScalar("7 * one / -2", -4);
  expectScalar("-7 * one % 2", 1);
  expectScalar("7 * one % -2", -1);
  expectScalar("cdiv(7 * one, 2)", 4);
  expectScalar("cdiv(-7, 2 * one)", -3);
  expectScalar("cdiv(7, -2 * one)", -3);
  expectScalar("7 / (one - 1) + 7 % (one - 1) + cdiv(7, one - 1)", 0);
}

TEST_F(Interpreter, IntegersAre64BitsAndWrap) {
  expectScalar("i32(2147483647 * one) + i32(one)", 0x1p31);
  expectScalar("9223372036854775807 + one", -0x1p63);
  expectScalar("(9223372036854775807 + one) / -one", -0x1p63);
  expectScalar("abs(-3 * one) + min(one, -2) * max(one, 5)", -7);
}

TEST_F(Interpreter, CastsRoundAndSaturate) {
  expectScalar("bf16(257 * unit)", 256);
  expectScalar("bf16(259 * unit)", 260);
  expectScalar("f16(2049 * unit)", 2048);
  expectScalar("tf32(2051 * unit)", 2052);
  expectScalar("f16(70000 * unit)", INFINITY);
  expectScalar("f16(unit * 1e-7)", 0x1p-23);
  // One above a tie, by less than f32 can tell.
  expectScalar("bf16(1077936129 * one)", 1082130432);
  expectScalar("i32(-2.9 * unit)", -2);
  expectScalar("i32(1e20 * unit) - 2147483640", 7);
  expectScalar("i32(-5000000000 * one) + 2147483640", -8);
  expectScalar("i64(inf * unit * 0)", 0);
  expectScalar("i64(bool(0.25 * unit)) + i64(bool(2 * one)) + i64(bool(0 * one))", 2);
}

TEST_F(Interpreter, CastsToNarrowFloatsSaturate) {
  expectScalar("e4m3(17 * unit)", 16);
  expectScalar("e4m3(19 * unit)", 20);
  expectScalar("e4m3(-1e9 * unit)", -448);
  expectScalar("e4m3(inf * unit)", 448);
  expectScalar("e4m3(unit / 1000)", 0x1p-9);
  expectScalar("e4m3(inf * unit * 0)", NAN);
  expectScalar("e5m2(61440 * one)", 57344);
  expectScalar("e5m2(-inf * unit)", -57344);
  expectScalar("e5m2(inf * unit * 0)", NAN);
  expectScalar("e2m1(0.25 * unit)", 0);
  expectScalar("e2m1(-5 * unit)", -4);
  expectScalar("e2m1(e4m3(100 * one))", 6);
  expectScalar("e2m1(inf * unit * 0)", 6);
  expectScalar("e4m3(1000)", 448);
}

TEST_F(Interpreter, CastsToScalesRoundUp) {
  expectScalar("e8m0(4 * unit)", 4);
  expectScalar("e8m0(4.001 * unit)", 8);
  expectScalar("e8m0(0.3 * unit)", 0.5);
  expectScalar("e8m0(16777217 * one)", 0x1p25);
  expectScalar("e8m0(inf * unit)", 0x1p127);
  expectScalar("log2(f32(e8m0(0 * unit))) + log2(f32(e8m0(-4 * unit)))", -254);
  expectScalar("e8m0(inf * unit * 0)", NAN);
  expectScalar("where(x[0, 0] > 0, e8m0(inf * 0), 1)", NAN);
}

TEST_F(Interpreter, BytesSaturateAndComputeAs64Bits) {
  expectScalar("i8(200 * one)", 127);
  expectScalar("i8(-200.5 * unit)", -128);
  expectScalar("u8(200 * one)", 200);
  expectScalar("u8(300.5 * unit)", 255);
  expectScalar("u8(-one) + u8(-3.5 * unit) + u8(inf * unit * 0)", 0);
  expectScalar("i8(u8(200 * one))", 127);
  expectScalar("u8(200 * one) * u8(200) - i8(-one)", 40001);
  expectTile("concat(u8(t * 50), full<u8>(2, 1, 129), 1)", {50, 100, 150, 129, 200, 250, 255, 129});
  expectTile("x[0, span(0, u8(200) / 100)]", {1, 2});
}

// LLVM's arithmetic folds casts, and shares no code with what runs them.
TEST_F(Interpreter, FoldedCastsAgreeAtEveryCodeAndTie) {
  mlir::Builder builder(&context);
  const mlir::Type types[] = {
      builder.getType<mlir::Float8E4M3FNType>(), builder.getType<mlir::Float8E5M2Type>(),
      builder.getType<mlir::Float4E2M1FNType>(), builder.getType<mlir::Float8E8M0FNUType>()};
  auto same = [](double a, const llvm::APFloat &b) {
    return b.isNaN() ? std::isnan(a)
                     : a == b.convertToDouble() && std::signbit(a) == b.isNegative();
  };
  for (mlir::Type type : types) {
    runtime::ElementType element = toElementType(type);
    unsigned width = type.getIntOrFloatBitWidth();
    for (unsigned code = 0; code < 1U << width; ++code) {
      double value = decodeNarrow(element, code);
      llvm::APFloat expected(cast<mlir::FloatType>(type).getFloatSemantics(), {width, code});
      ASSERT_TRUE(same(value, expected)) << code;
      double tie = (value + decodeNarrow(element, (code + 1) % (1U << width))) / 2;
      for (double centre : {value, tie, value / 2, value * 2, -value})
        for (double x : {std::nextafter(centre, -1e300), centre, std::nextafter(centre, 1e300)}) {
          auto folded = cast<mlir::FloatAttr>(tile::castConstant(builder.getF64FloatAttr(x), type));
          ASSERT_TRUE(same(decodeNarrow(element, encodeNarrow(element, x)), folded.getValue()))
              << x;
        }
    }
  }
}

TEST_F(Interpreter, NarrowArithmeticRoundsAtEachStep) {
  expectScalar("bf16(256 * unit) + 1 + 1", 256);
  expectScalar("tf32(2048 * unit) + 1 + 1", 2048);
  expectScalar("e4m3(16 * unit) + 1 + 1", 16);
  expectScalar("e4m3(256 * unit) * 2 / 2", 224);
  expectScalar("-sqrt(e2m1(2 * unit))", -1.5);
  expectScalar("e5m2(3 * unit) > 2.5", 1);
  expectTile("rowsum(concat(bf16(t[0:1, 0:1] * 256), full<bf16>(1, 2, 1), 1))", {258});
}

TEST_F(Interpreter, NanPassesThroughExtremaButNotWhere) {
  expectScalar("max(inf * unit * 0, 1)", NAN);
  expectScalar("min(1, inf * unit * 0)", NAN);
  expectScalar("where(one > 0, 2, inf * unit * 0)", 2);
  expectScalar("inf * unit * 0 != unit", 1);
  expectScalar("inf * unit * 0 >= unit", 0);
  expectTile("rowmax(sqrt(5 - t)) == rowmax(sqrt(5 - t))", {1, 0});
  expectTile("colmin(sqrt(t - 2)) == colmin(sqrt(t - 2))", {0, 1, 1});
}

TEST_F(Interpreter, MathFunctions) {
  const std::pair<std::string, double> functions[] = {
      {"exp", 1.6487212707},  {"exp2", 1.4142135624},    {"log", -0.6931471806},
      {"log2", -1},           {"sqrt", 0.7071067812},    {"rsqrt", 1.4142135624},
      {"tanh", 0.4621171573}, {"erf", 0.5204998778},     {"sin", 0.4794255386},
      {"cos", 0.8775825619},  {"sigmoid", 0.6224593312}, {"-abs", -0.5}};
  for (const auto &[name, value] : functions) {
    expectScalar(name + "(unit / 2)", static_cast<float>(value));
    expectScalar(name + "(0.5)", static_cast<float>(value));
  }
  expectScalar("sigmoid(f16(-12 * unit)) > 0", 1);
}

TEST_F(Interpreter, ComparisonsAndLogic) {
  expectTile("t < 2 || t >= 5", {1, 0, 0, 0, 1, 1});
  expectTile("i64(t) <= 4 && !(i64(t) > 3) && i64(t) != 2", {1, 0, 1, 0, 0, 0});
  expectTile("(t > 1) == (t < 4)", {0, 1, 1, 0, 0, 0});
  expectScalar("1 + 2 * 3 - 4 / 2 - one", 4);
  expectScalar("one > 1 ? 1 : one > 0 || one > 5 && false ? 2 : 3", 2);
}

TEST_F(Interpreter, BroadcastsAndIndices) {
  expectTile("t - t[0:1, :] * t[:, 0:1]", {0, 0, 0, 0, -3, -6});
  expectTile("rows(span(one, 2)) * 10 + cols(span(-one, 3))", {9, 10, 11, 19, 20, 21});
  expectTile("t[:, None, :] + t[:, 0][None, :, None]", {2, 3, 4, 5, 6, 7, 5, 6, 7, 8, 9, 10});
}

TEST_F(Interpreter, ProductsAndReductions) {
  expectTile("dot(t, t.T)", {14, 32, 32, 77});
  expectTile("dot(t.T, t)[1, :]", {22, 29, 36});
  expectTile("concat(rowsum(t), concat(rowmax(-t), rowmin(t), 1), 1)", {6, -1, 1, 15, -4, 4});
  expectTile("colsum(i32(t)) * 100 + colmax(i32(t)) * 10 + colmin(i32(t))", {541, 752, 963});
  expectTile("sum(reshape(concat(t, t * 10, 0), 2, 3, 2), 1)", {9, 12, 90, 120});
}

TEST_F(Interpreter, NarrowProducts) {
  expectTile("dot(e4m3(t * 3), e5m2(t * 3).T, fast = true)", {117, 276, 270, 672});
  expectTile("dot(e2m1(t), e2m1(t).T)", {14, 30, 30, 68});
  // Two groups along K, of ones by ones and then of twos by threes.
  auto scaled = [](const std::string &scale, const std::string &group) {
    return "dot_scaled(concat(full<e2m1>(2, " + group + ", 1), full<e2m1>(2, " + group +
           ", 2), 1), " + scale + "(t[:, 0:2]), concat(full<e4m3>(" + group +
           ", 2, 1), full<e4m3>(" + group + ", 2, 3), 0), " + scale + "(t[:, 1:3]))";
  };
  expectTile(scaled("e4m3", "16") + " / 16", {2 + 6 * 10, 3 + 6 * 12, 8 + 6 * 25, 12 + 6 * 30});
  expectTile(scaled("e8m0", "32") + " / 32", {2 + 6 * 16, 4 + 6 * 16, 8 + 6 * 64, 16 + 6 * 64});
}

TEST_F(Interpreter, PacksE2m1AlongItsUnitAxis) {
  // x is [[0.5, 1.5], [1, -6]], by columns. The rest of y's bytes must stay.
  std::array<uint8_t, 2> x{0x21, 0xF3}, y{0x99, 0x99};
  tile::KernelOp kernel = compile(
      "kernel k(x: e2m1[2, 2], out y: e2m1[4]) { parallel i in 1 { y[span(1, 2)] = x[1, :] } }");
  runtime::Tensor from = tensorOf(x.data(), {2, 2}, {1, 2}), to = tensorOf(y.data(), {4}, {1});
  from.type = to.type = runtime::ElementType::E2M1;
  ASSERT_TRUE(succeeded(interpreter::run(kernel, {{}, {from, to}})));
  EXPECT_EQ(y, (std::array<uint8_t, 2>{0x29, 0x9F}));
}

TEST_F(Interpreter, LoadsScalesOfOneOutside) {
  uint8_t eight = 130;
  Floats y(3);
  tile::KernelOp kernel = compile(
      "kernel k(s: e8m0[1], out y: f32[3]) { parallel i in 1 { y[:] = f32(s[span(-1, 3)]) } }");
  runtime::Tensor scales = tensorOf(&eight, {1}, {0});
  scales.type = runtime::ElementType::E8M0;
  ASSERT_TRUE(succeeded(interpreter::run(kernel, {{}, {scales, tensorOf(y.data(), {3}, {1})}})));
  EXPECT_EQ(y, (Floats{1, 8, 1}));
}

TEST_F(Interpreter, MovesElements) {
  expectTile("t.T", {1, 4, 2, 5, 3, 6});
  expectTile("permute(reshape(concat(t, -t, 0), 2, 2, 3), 1, 2, 0)",
             {1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6});
  expectTile("t[:, ::2]", {1, 3, 4, 6});
  expectTile("t[1:, 1:]", {5, 6});
  expectTile("concat(t, t[:, 1:2], 1)", {1, 2, 3, 2, 4, 5, 6, 5});
  expectTile("interleave(t[:, 0:2], -t[:, 1:3])", {1, -2, 2, -3, 4, -5, 5, -6});
}

TEST_F(Interpreter, LoadsZeroOutside) {
  expectTile("x[span(-1, 3), span(2, 2)]", {0, 0, 3, 0, 6, 0});
  expectTile("x[2, :] + x[0 - N, :] + x[0, span(9223372036854775806, 3)]", {0, 0, 0});
  expectScalar("x[0, 3] + x[1, 0 - N] + x[1, 1]", 5);
}

TEST_F(Interpreter, ViewsAreClampedAndIndexedFromZero) {
  expectTile("x[1, one:][span(-1, 4)]", {0, 5, 6, 0});
  expectTile("x[1, 0 - N:2 * one][span(0, 3)]", {4, 5, 0});
  expectTile("x[:, 1:99][1][0:one][span(0, 2)]", {5, 0});
  expectTile("x[0, 2:one][span(-1, 3)] + x[2 * one][span(0, 3)]", {0, 0, 0});
  EXPECT_EQ(run("y[1:3][span(-1, 4)] = x[1, span(-1, 4)]\ny[5] = 9\ny[one - 2] = 9", 5),
            (Floats{-1, 4, 5, -1, -1}));
}

TEST_F(Interpreter, HonoursAnyStrides) {
  Floats x{1, 2, 3}, y(6);
  tile::KernelOp kernel =
      compile("kernel k(x: f32[2, 3], out y: f32[2, 3]) { parallel i in 2 { y[i, :] = x[i, :] } }");
  ASSERT_TRUE(succeeded(interpreter::run(
      kernel, {{}, {tensorOf(&x[2], {2, 3}, {0, -1}), tensorOf(y.data(), {2, 3}, {1, 2})}})));
  EXPECT_EQ(y, (Floats{3, 3, 2, 2, 1, 1}));
}

TEST_F(Interpreter, LoopsCarryTheirVariables) {
  EXPECT_EQ(run(R"(
    var a, b, untouched = 0, 1, 7
    for i in 10 * one { a, b = b, a + b }
    for i in 3:-one { a = 0 }
    var odd = 0
    for i in -one:4 {
      if i % 2 == 1 { odd += i * untouched } else if i == 2 { odd += 100 }
    }
    y[0], y[1] = f32(a), f32(odd)
    for j in tiles(2, 7 * one, 2) { y[j] = f32(j.index * 10 + j.end) })",
                9),
            (Floats{55, 121, 4, 4, 16, 16, 28, 28, -1}));
}

TEST_F(Interpreter, RangesMayDependOnEarlierIndices) {
  EXPECT_EQ(run("y[i * 3 + j] = f32(i * 10 + j)", 9, "i in 3, j in 1:i + 1"),
            (Floats{-1, -1, -1, -1, 11, -1, -1, 21, 22}));
  EXPECT_EQ(run("y[0] = 1", 1, "i in -one, j in -one"), Floats{-1});
}

TEST_F(Interpreter, AWorkItemSeesItsOwnStores) {
  EXPECT_EQ(run("let old = y[i]\ny[i] = x[0, i] + y[2]\ny[i] = y[i] * 10 + old", 3, "i in 2"),
            (Floats{-1, 9, -1}));
}

TEST_F(Interpreter, ReportsRaces) {
  EXPECT_EQ(raceIn("y[span(2 * i, 3)] = 0", "i in 2"),
            "race: work item (1) writes y[2], which work item (0) writes");
  EXPECT_EQ(raceIn("y[i] = y[i - 2]", "i in 3"),
            "race: work item (2) reads y[0], which work item (0) writes");
  EXPECT_EQ(raceIn("y[i + j] = y[3:][0]", "i in 2:4, j in i - 1"),
            "race: work item (1, 0) writes y[3], which work item (0, 0) reads");
}

TEST_F(Interpreter, GathersAndSumsAlong) {
  expectTile("x[1 - rows(span(0, 3))[:, 0], :]", {4, 5, 6, 1, 2, 3, 0, 0, 0});
  expectTile("x[:, cols(span(0, 3))[0, :] * 2]", {1, 3, 0, 4, 6, 0});
  expectTile("cumsum(t, 1)", {1, 3, 6, 4, 9, 15});
  expectTile("cumsum(t, 0)", {1, 2, 3, 5, 7, 9});
}

TEST_F(Interpreter, ItemsMayAddToOneElementButNotReadIt) {
  EXPECT_EQ(run("y[cols(span(0, 3))[0, :] / 2] += x[i, :]", 3, "i in 2"), (Floats{11, 8, -1}));
  EXPECT_EQ(raceIn("y[0] += y[1 - i]", "i in 2"),
            "race: work item (1) reads y[0], which work item (0) adds to");
}

TEST_F(Interpreter, ABlockSeesWhatEarlierOnesWrote) {
  EXPECT_EQ(run("y[i] = f32(i)\n}\nscratch s: f32[N]\nparallel i in N { s[i] = y[2 - i] }\n"
                "parallel i in N {\ny[i] = s[i] * 2",
                3, "i in N"),
            (Floats{4, 2, 0}));
}

TEST_F(Interpreter, CountsFlopsWithoutTouchingMemory) {
  tile::KernelOp kernel = compile(R"(
    kernel k(a: f32[N, 8], out c: f32[N, N]) {
      parallel m in tiles(N, 4) {
        for n in tiles(m.end, 2) { c[m, n] = dot(a[m, :], a[n, :].T) }
      }
    })");
  Launch launch{{7}, {tensorOf(nullptr, {7, 8}, {8, 1}), tensorOf(nullptr, {7, 7}, {7, 1})}};
  EXPECT_EQ(countFlops(kernel, launch), (2 + 4) * 2 * 4 * 2 * 8);
}

} // namespace
} // namespace raddle::interpreter
