// Warpgroup MMAs: operand layouts, and the rules for registers in flight.
#include "tests/simulator/harness.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fmt/core.h>

namespace raddle::simulator::testing {
namespace {

using runtime::ElementType;

constexpr int32_t n = 72; // More than one swizzle atom, and not a power of two.

/// One of the manual's canonical layouts. Offsets are in bytes.
struct Layout {
  bool mnMajor = false;
  uint32_t swizzle = 0;
  static constexpr uint32_t leading = 2048, stride = 1024;

  uint64_t descriptor(uint32_t start) const {
    uint64_t mode = swizzle == 128 ? 1 : swizzle == 64 ? 2 : swizzle == 32 ? 3 : 0;
    return start / 16 | leadingBytes() / 16 << 16 | uint64_t(stride / 16) << 32 | mode << 62;
  }

  uint32_t leadingBytes() const { return swizzle ? leading : 128; }

  uint32_t offset(uint32_t mn, uint32_t k, uint32_t size) const {
    uint32_t row = mnMajor ? k : mn;
    uint32_t byte = (mnMajor ? mn : k) * size;
    if (!swizzle)
      return mn / 8 * stride + k * size / 16 * leadingBytes() + row % 8 * 16 + byte % 16;
    uint32_t chunk = (byte % swizzle / 16) ^ (row % 8 * swizzle / 128);
    return row / 8 * stride + byte / swizzle * leading + row % 8 * swizzle + chunk * 16 + byte % 16;
  }
};

class Wgmma : public KernelTest {
protected:
  Wgmma() { step.threads = 128; }

  /// Puts A and the transpose of B into `out` as shared memory should hold them, and A's
  /// fragments after that.
  void arrange(const Matrix &a, const Matrix &b, Layout layout) {
    auto *image = reinterpret_cast<std::byte *>(out.data());
    uint32_t size = runtime::byteWidth(a.type);
    for (uint32_t k = 0; k < a.columns; ++k) {
      for (uint32_t i = 0; i < a.rows; ++i) {
        const std::byte *element = &a.bytes[(i * a.columns + k) * size];
        std::memcpy(image + layout.offset(i, k, size), element, size);
        uint32_t thread = i / 16 * 32 + i % 8 * 4 + k * size % 16 / 4;
        uint32_t word = i % 16 / 8 + k * size / 16 * 2;
        std::memcpy(image + 24576 + word * 512 + thread * 4 + k * size % 4, element, size);
      }
      for (uint32_t j = 0; j < n; ++j)
        std::memcpy(image + 8192 + layout.offset(j, k, size), &b.bytes[(j * b.columns + k) * size],
                    size);
    }
  }

  /// Fills shared memory, and loads A's fragment into %r10….
  const std::string fill = R"(
    shl.b32 %r0, %t, 2;
    copy: cvt.u64.u32 %d0, %r0; add.s64 %d0, %d0, %out; ld.global.b32 %r2, [%d0];
      add.s32 %r1, %r0, %s; st.shared.b32 [%r1], %r2;
      add.s32 %r0, %r0, 512; setp.lt.u32 %p0, %r0, 20480; @%p0 bra copy;
    ld.global.b32 %r10, [%mine+24576]; ld.global.b32 %r11, [%mine+25088];
    ld.global.b32 %r12, [%mine+25600]; ld.global.b32 %r13, [%mine+26112];
    fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;)";

  /// An MMA into the registers from `first` on.
  static std::string mma(ElementType type, Layout layout, bool fragment, int32_t scaleD,
                         int32_t first = 20) {
    const char *name = type == ElementType::BF16  ? "bf16"
                       : type == ElementType::F16 ? "f16"
                                                  : "tf32";
    std::string transpose = type == ElementType::TF32 ? "" : layout.mnMajor ? ", 1" : ", 0";
    return fmt::format(
        "wgmma.mma_async.sync.aligned.m64n{}k{}.f32.{}.{} {}, {}, {}, {}, 1, -1{}{};", n,
        32 / runtime::byteWidth(type), name, name, registers(first, n / 2),
        fragment ? registers(10, 4) : std::to_string(layout.descriptor(1024)),
        layout.descriptor(1024 + 8192), scaleD, fragment ? "" : transpose, transpose);
  }

  static std::string mma(int32_t scaleD, int32_t first = 20) {
    return mma(ElementType::BF16, {false, 128}, true, scaleD, first);
  }

  const std::string commit = "wgmma.commit_group.sync.aligned;";
  const std::string wait = "wgmma.wait_group.sync.aligned 0;";
  const std::string use = "st.global.b32 [%mine], %r20;";

  void expectResult(const std::string &mmas, const std::function<double(int, int)> &expected) {
    std::string code = fill + mmas + commit + wait;
    for (int32_t i = 0; i < n / 2; ++i)
      code += fmt::format("st.global.b32 [%mine+{}], %r{};", i * 512, 20 + i);
    ASSERT_EQ(run(code), "");
    for (int32_t i = 0; i < n / 2; ++i)
      for (int32_t t = 0; t < 128; ++t)
        ASSERT_EQ(
            std::bit_cast<float>(out[i * 128 + t]),
            expected(t / 32 * 16 + t % 32 / 4 + i % 4 / 2 * 8, i / 4 * 8 + t % 4 * 2 + i % 2));
  }

  void expectProduct(ElementType type, Layout layout, bool fragment) {
    int64_t depth = 32 / runtime::byteWidth(type);
    Matrix a(64, depth, type), b(depth, n, type);
    arrange(a.randomize(1), transposed(b.randomize(2)), layout);
    expectResult(mma(type, layout, fragment, 0) + mma(type, layout, fragment, 1),
                 [&](int32_t i, int32_t j) { return -2 * dot(a, b, i, j); });
  }

  static std::string narrowMma(Minifloat ofA, Minifloat ofB, Layout layout, bool fragment,
                               int32_t scaleD) {
    return fmt::format("wgmma.mma_async.sync.aligned.m64n{}k32.f32.{}.{} {}, {}, {}, {}, 1, 1;", n,
                       ofA.name, ofB.name, registers(20, n / 2),
                       fragment ? registers(10, 4) : std::to_string(layout.descriptor(1024)),
                       layout.descriptor(1024 + 8192), scaleD);
  }

  static std::string integerMma(const std::string &types, int32_t columns, Layout layout = {},
                                bool fragment = false) {
    return fmt::format("wgmma.mma_async.sync.aligned.m64n{}k32{} {}, {}, {}, 1;", columns, types,
                       registers(20, columns / 2),
                       fragment ? registers(10, 4) : std::to_string(layout.descriptor(1024)),
                       layout.descriptor(1024 + 8192));
  }

  /// One MMA of integers, with 48 columns whose sums begin at `start`.
  void expectIntegerSums(bool aIsSigned, bool bIsSigned, bool saturates, int32_t start,
                         Layout layout, bool fragment) {
    Matrix a = randomBytes(64, 1), b = randomBytes(n, 2);
    arrange(a, b, layout);
    std::string types = fmt::format("{}.s32.{}8.{}8", saturates ? ".satfinite" : "",
                                    aIsSigned ? 's' : 'u', bIsSigned ? 's' : 'u');
    std::string code;
    for (int32_t i = 0; i < 24; ++i)
      code += fmt::format("mov.b32 %r{}, {};", 20 + i, start);
    code += fill + integerMma(types, 48, layout, fragment) + commit + wait;
    for (int32_t i = 0; i < 24; ++i)
      code += fmt::format("st.global.b32 [%mine+{}], %r{};", i * 512, 20 + i);
    ASSERT_EQ(run(code), "");
    for (int32_t i = 0; i < 24; ++i)
      for (int32_t t = 0; t < 128; ++t) {
        int64_t sum = int64_t{start} + dotOfBytes(a, aIsSigned, b, bIsSigned,
                                                  t / 32 * 16 + t % 32 / 4 + i % 4 / 2 * 8,
                                                  i / 4 * 8 + t % 4 * 2 + i % 2);
        ASSERT_EQ(out[i * 128 + t],
                  uint32_t(saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum))
            << types;
      }
  }

  /// One FP8 MMA, in which every element adds those products to that accumulator.
  void expectShortSum(float accumulator, const std::vector<std::pair<float, float>> &factors,
                      float expected) {
    Matrix a(64, 32), b(n, 32);
    for (size_t k = 0; k < factors.size(); ++k)
      for (int32_t i = 0; i < n; ++i) {
        a.set(i % 64, k, factors[k].first);
        b.set(i, k, factors[k].second);
      }
    arrange(e4m3.pack(a), e4m3.pack(b), {});
    std::string code;
    for (int32_t i = 0; i < n / 2; ++i)
      code += fmt::format("mov.b32 %r{}, {};", 20 + i, std::bit_cast<uint32_t>(accumulator));
    expectResult(code + "wgmma.fence.sync.aligned;" + narrowMma(e4m3, e4m3, {}, false, 1),
                 [&](int32_t, int32_t) { return expected; });
  }
};

TEST_F(Wgmma, MultipliesEveryTypeInEveryLayout) {
  for (ElementType type : {ElementType::BF16, ElementType::F16, ElementType::TF32})
    for (uint32_t swizzle : {0, 32, 64, 128})
      for (bool mnMajor : {false, true})
        for (bool fragment : {false, true}) {
          SCOPED_TRACE(fmt::format("type {}, swizzle {}, MN-major {}, fragment {}",
                                   static_cast<int>(type), swizzle, mnMajor, fragment));
          if (!mnMajor || type != ElementType::TF32)
            expectProduct(type, {mnMajor, swizzle}, fragment);
        }
}

TEST_F(Wgmma, MultipliesEveryPairOfEightBitFloats) {
  Matrix a = Matrix(64, 32).randomize(1), b = Matrix(32, n).randomize(2);
  for (Minifloat ofA : {e4m3, e5m2})
    for (Minifloat ofB : {e4m3, e5m2})
      for (uint32_t swizzle : {0, 32, 64, 128})
        for (bool fragment : {false, true}) {
          Layout layout{false, swizzle};
          arrange(ofA.pack(a), ofB.pack(transposed(b)), layout);
          expectResult(narrowMma(ofA, ofB, layout, fragment, 0) +
                           narrowMma(ofA, ofB, layout, fragment, 1),
                       [&](int32_t i, int32_t j) { return 2 * dot(a, b, i, j); });
        }
  EXPECT_TRUE(mentions(run(replaced(narrowMma(e4m3, e4m3, {}, true, 0), ";", ", 1;")),
                       {"doesn't take 7 operands"}));
}

TEST_F(Wgmma, MultipliesEveryPairOfEightBitIntegersExactly) {
  for (bool aIsSigned : {false, true})
    for (bool bIsSigned : {false, true})
      for (uint32_t swizzle : {0, 32, 64, 128})
        for (bool fragment : {false, true})
          expectIntegerSums(aIsSigned, bIsSigned, false, (1 << 30) + 1, {false, swizzle}, fragment);
}

TEST_F(Wgmma, IntegerSumsWrapOrSaturate) {
  for (bool saturates : {false, true})
    for (int32_t start : {INT32_MAX - 1000, INT32_MIN + 1000})
      expectIntegerSums(true, true, saturates, start, {}, false);
}

TEST_F(Wgmma, IntegersHaveFewerShapesAndNoImmediates) {
  EXPECT_EQ(run(fill + integerMma(".s32.s8.u8.satfinite", 24) + commit + wait), "");
  EXPECT_TRUE(mentions(run(integerMma(".s32.s8.s8", 40)), {"8, 24 or a multiple of 16"}));
  EXPECT_TRUE(mentions(run(replaced(integerMma(".s32.s8.s8", 8), ";", ", 1, 1;")),
                       {"doesn't take 6 operands"}));
  for (const char *types : {".f32.s8.s8", ".s32.s8.e4m3", ".s32.e4m3.e4m3"})
    EXPECT_TRUE(mentions(run(integerMma(types, 8)), {"unknown instruction"}));
}

TEST_F(Wgmma, AnEightBitMmaKeepsThirteenBitsAfterThePoint) {
  std::vector<std::pair<float, float>> ones(32, {1, 1});
  expectShortSum(8192, ones, 8224);
  expectShortSum(16384, ones, 16384);       // Each term is cut before they are summed.
  expectShortSum(16383, {{2, 1}}, 16384);   // So is the sum.
  expectShortSum(8192, {{-1.75, 1}}, 8191); // Toward zero.
  expectShortSum(1 + 0x1p-13 + 0x1p-14, {}, 1 + 0x1p-13);
  // 1.5 * 1.5 keeps the exponent 0, so 2^-13 survives beside it.
  expectShortSum(0x1p-13, {{1.5, 1.5}, {-1.5, 1.5}}, 0x1p-13);
  expectShortSum(0x1p-13, {{2, 1}, {-2, 1}}, 0);
  // A subnormal factor has the exponent -6, and a zero none.
  expectShortSum(0x1p-12, {{0x1p-9, 256}}, 0.5);
  expectShortSum(0x1p-20, {{0, 256}}, 0x1p-20);
  expectShortSum(INFINITY, ones, INFINITY);
}

TEST_F(Wgmma, AResultNeedsItsCommitAndItsWait) {
  std::string issue = fill + "\n.loc 1 30 9\n" + mma(0) + "\n.loc 1 31 9\n";
  EXPECT_TRUE(mentions(run(issue + commit + use), {"register in flight: %r20 is read",
                                                   "MMA at test.tile:30:9", "at test.tile:31:9"}));
  EXPECT_TRUE(mentions(run(issue + wait + use), {"uncommitted MMA"}));
  EXPECT_TRUE(mentions(run(issue + commit + "mov.b32 %r21, 0;"), {"%r21 is written"}));
}

TEST_F(Wgmma, AWaitRetiresOnlyTheOlderGroups) {
  std::string code =
      fill + mma(0) + commit + mma(0, 100) + commit + "wgmma.wait_group.sync.aligned 1;";
  EXPECT_EQ(run(code + use + wait), "");
  EXPECT_TRUE(mentions(run(code + "add.f32 %r0, %r100, %r20;"), {"%r100 is read"}));
}

TEST_F(Wgmma, MovesCarryAResultInFlight) {
  std::string code = fill + mma(0) + commit;
  for (int32_t i = 0; i < n / 2; ++i)
    code += fmt::format("mov.b32 %r{}, %r{};", 100 + i, 20 + i);
  code += mma(1, 100) + commit + "mov.b32 %r20, %r100;";
  EXPECT_EQ(run(code + wait + use), "");
  EXPECT_TRUE(mentions(run(code + use), {"%r20 is read"}));
}

TEST_F(Wgmma, OperandsMustLastUntilTheWait) {
  std::string code = fill + mma(0) + commit;
  std::string overwrite = "add.s32 %r11, %r11, 1;";
  EXPECT_EQ(run(code + wait + overwrite), "");
  EXPECT_TRUE(mentions(run(code + overwrite), {"register in flight: %r11 is written"}));
  std::string refill = "bar.sync 0; @%first st.shared.b32 [%s+8192], 0;";
  EXPECT_EQ(run(code + wait + refill), "");
  EXPECT_TRUE(mentions(run(code + refill), {"race", "asynchronous read", "wgmma.mma_async"}));
}

TEST_F(Wgmma, NeedsBothFences) {
  EXPECT_TRUE(mentions(run(replaced(fill, "fence.proxy.async;") + mma(0)), {"fence.proxy.async"}));
  EXPECT_TRUE(mentions(run(replaced(fill, "wgmma.fence.sync.aligned;") + mma(0)),
                       {"missing fence: no wgmma.fence"}));
  EXPECT_TRUE(mentions(run(fill + mma(0) + commit + wait + "neg.f32 %r22, %r22;" + mma(1)),
                       {"no wgmma.fence lies between a write of %r22"}));
  EXPECT_TRUE(mentions(run(fill + mma(0) + commit + wait + use + mma(0)), {"a read of %r20"}));
}

TEST_F(Wgmma, JunkReachesOnlyItsOwnColumns) {
  // Only the first 8 columns of B are written.
  std::string code = replaced(fill, "20480", "9216") + mma(0) + commit + wait;
  EXPECT_EQ(run(code + use), "");
  EXPECT_TRUE(mentions(run(code + "st.global.b32 [%mine], %r24;"),
                       {"uninitialized value", "byte 9216 of buffer 'data'"}));
  EXPECT_TRUE(mentions(run(fill + mma(1) + commit + wait + use), {"which nothing wrote"}));
}

TEST_F(Wgmma, NeedsAWholeWarpgroup) {
  EXPECT_TRUE(mentions(run(fill + "setp.lt.u32 %p0, %t, 96; @%p0 " + mma(0) + commit + wait),
                       {"a warpgroup must issue its MMAs as one"}));
}

} // namespace
} // namespace raddle::simulator::testing
