// TMEM and tcgen05: the checks with all of them on, and the forms that Triton lacks.
#include "tests/simulator/harness.h"

#include <algorithm>
#include <cstring>
#include <fmt/core.h>

namespace raddle::simulator::testing {
namespace {

const std::string before = "tcgen05.fence::before_thread_sync;";
const std::string after = "tcgen05.fence::after_thread_sync;";
const std::string waitForLoads = "tcgen05.wait::ld.sync.aligned;";
const std::string waitForStores = "tcgen05.wait::st.sync.aligned;";
const std::string sync = "barrier.cluster.arrive; barrier.cluster.wait;";
const std::string handOver = before + sync + after;

/// Unswizzled and K-major: groups of 8 rows lie 256 bytes apart, and the halves of K 128.
constexpr uint64_t descriptor(uint32_t offset) {
  return (1024 + offset) / 16 | 8 << 16 | uint64_t(16) << 32 | uint64_t(1) << 46;
}
constexpr uint32_t offsetOf(uint32_t row, uint32_t byte) {
  return row / 8 * 256 + byte / 16 * 128 + row % 8 * 16 + byte % 16;
}
constexpr uint32_t startOfB = 4096, startOfScales = 8192, imageBytes = 12288;
constexpr uint32_t firstResult = 2 * imageBytes / 4;

constexpr uint32_t shape(uint32_t m, uint32_t n) { return m / 16 << 24 | n / 8 << 17; }
constexpr uint32_t f32Result = 1 << 4, bf16Operands = 1 << 7 | 1 << 10;
constexpr uint32_t s32Result = 2 << 4, signedA = 1 << 7, signedB = 1 << 10, saturating = 1 << 3;

/// Each CTA has 128 columns from %r1 on; %r2 is a warp's own lanes of them. Shared memory starts
/// with the CTA's part of `out`. %p1 is warp 0, and %p2 the first thread of CTA 0.
class Tcgen05 : public KernelTest {
protected:
  Tcgen05() {
    target = "sm_100a";
    step.threads = 128;
    out.resize(firstResult + 2 * 128 * 32);
  }

  void usePairs() { launch.ctas = step.clusterSize = 2; }
  std::string group() const { return fmt::format(".cta_group::{}", step.clusterSize); }

  std::string allocate(int32_t columns) const {
    return fmt::format("@%p1 tcgen05.alloc{}.sync.aligned.shared::cta.b32 [%bar+16], {};", group(),
                       columns);
  }
  std::string free() const {
    return "@%p1 tcgen05.dealloc" + group() + ".sync.aligned.b32 %r1, 128;";
  }

  std::string prologue() const {
    return fmt::format(R"(
      mov.u32 %r3, %cluster_ctarank; setp.lt.u32 %p1, %t, 32; setp.eq.and.u32 %p2, %r3, 0, %first;
      @%first mbarrier.init.shared.b64 [%bar], 1; fence.mbarrier_init.release.cluster;
      barrier.cluster.arrive.relaxed; barrier.cluster.wait;
      {1} mad.wide.u32 %d0, %r3, {0}, %mine; mad.lo.u32 %r0, %t, 4, %s; add.u32 %r4, %s, {0};
      fill: ld.global.b32 %r5, [%d0]; st.shared.b32 [%r0], %r5;
        add.s64 %d0, %d0, 512; add.u32 %r0, %r0, 512; setp.lt.u32 %p0, %r0, %r4; @%p0 bra fill;
      fence.proxy.async; {2} ld.shared.b32 %r1, [%bar+16];
      and.b32 %r2, %t, 96; mad.lo.u32 %r2, %r2, 65536, %r1;
      mad.wide.u32 %d1, %r3, 16384, %mine;)",
                       imageBytes, allocate(128), sync);
  }
  std::string runAllocated(const std::string &body) {
    return run(prologue() + body + sync + free());
  }

  std::string mma(uint32_t description = shape(128, 32) | f32Result | bf16Operands,
                  const std::string &rest = "0", const std::string &kind = "f16") const {
    return fmt::format("@%p2 tcgen05.mma{}.kind::{} [%r1], {}, {}, {}, {};", group(), kind,
                       descriptor(0), descriptor(startOfB), description, rest);
  }
  /// The same with A in columns 64 to 71.
  static std::string fromTmem(const std::string &mma) {
    return replaced(mma, std::to_string(descriptor(0)), "[%r1+64]");
  }
  std::string copy(const std::string &form, uint32_t column, uint32_t offset = 0) const {
    return fmt::format("@%p2 tcgen05.cp{}.{} [%r1+{}], {};", group(), form, column,
                       descriptor(offset));
  }
  std::string commit() const {
    return fmt::format("@%p2 tcgen05.commit{}.mbarrier::arrive::one.shared::cluster.multicast::"
                       "cluster.b64 [%bar], {};",
                       group(), step.clusterSize * 2 - 1);
  }
  std::string complete() const { return commit() + "WAIT(%bar, 0)" + after; }

  const std::string load =
      "tcgen05.ld.sync.aligned.32x32b.x32.b32" + registers(20, 32) + ", [%r2];";
  static std::string store(uint32_t column = 0) {
    return fmt::format("tcgen05.st.sync.aligned.32x32b.x8.b32 [%r2+{}], {{0,0,0,0,0,0,0,0}};",
                       column);
  }
  const std::string use = "st.global.b32 [%mine], %r20;";

  /// Runs the body, and compares that many columns of each CTA.
  void expectCells(const std::string &body, int32_t columns,
                   const std::function<uint32_t(int cta, int lane, int column)> &expected) {
    std::string code = body + load + waitForLoads;
    for (int32_t i = 0; i < columns; ++i)
      code += fmt::format("st.global.b32 [%d1+{}], %r{};", firstResult * 4 + i * 512, 20 + i);
    ASSERT_EQ(runAllocated(code), "");
    for (int32_t cta = 0; cta < launch.ctas; ++cta)
      for (int32_t lane = 0; lane < 128; ++lane)
        for (int32_t i = 0; i < columns; ++i)
          ASSERT_EQ(out[firstResult + cta * 4096 + i * 128 + lane], expected(cta, lane, i))
              << "block " << cta << ", lane " << lane << ", column " << i;
  }

  uint8_t &image(int32_t cta, uint32_t offset) {
    return reinterpret_cast<uint8_t *>(out.data())[cta * imageBytes + offset];
  }
  /// Shares the rows out among the CTAs. Each half of a row starts a chunk.
  void arrange(const Matrix &matrix, uint32_t start) {
    int64_t rows = matrix.rows / launch.ctas;
    size_t half = matrix.bytes.size() / matrix.rows / 2;
    for (int32_t i = 0; i < matrix.rows * 2; ++i)
      std::memcpy(&image(i / 2 / rows, start + offsetOf(i / 2 % rows, i % 2 * 16)),
                  &matrix.bytes[i * half], half);
  }

  static uint32_t bits(double value) { return std::bit_cast<uint32_t>(static_cast<float>(value)); }
};

TEST_F(Tcgen05, EachTargetHasItsOwnInstructions) {
  std::string wgmma = "wgmma.fence.sync.aligned;";
  EXPECT_TRUE(mentions(run(wgmma), {"'wgmma.fence.sync.aligned' needs sm_90a", "is sm_100a"}));
  target = "sm_103a";
  EXPECT_EQ(runAllocated(mma() + complete()), "");
  target = "sm_90a";
  EXPECT_TRUE(mentions(run(after), {"'tcgen05.fence::after_thread_sync' needs sm_100a"}));
  EXPECT_TRUE(mentions(run("ld.global.v4.b64 {%d0, %d1, %d2, %d3}, [%out];"), {"needs sm_100a"}));
  target = "sm_120a";
  EXPECT_TRUE(mentions(run(""), {"its target is sm_120a"}));
}

TEST_F(Tcgen05, NegatesScalesAndMasks) {
  Matrix a = Matrix(128, 16).randomize(1), b = Matrix(16, 32).randomize(2);
  arrange(a, 0);
  arrange(transposed(b), startOfB);
  uint32_t negated = shape(128, 32) | f32Result | bf16Operands | 1 << 14;
  expectCells(mma() + mma(negated, "{0, 0, 4, 0}, 1, 2") + complete(), 32,
              [&](int, int lane, int n) {
                return bits(dot(a, b, lane, n) * (lane == 66 ? 1 : -0.75) + 0.0);
              });
}

TEST_F(Tcgen05, AnF16ResultTakesACellAndPacksAsItIsLoaded) {
  Matrix a(128, 16, runtime::ElementType::F16), b(16, 32, a.type), c(128, 32, a.type);
  arrange(a.randomize(1), 0);
  arrange(transposed(b.randomize(2)), startOfB);
  for (int32_t i = 0; i < 128 * 32; ++i)
    c.set(0, i, 2 * dot(a, b, i / 32, i % 32));
  std::string repack = "tcgen05.ld.sync.aligned.32x32b.x2.pack::16b.b32 {%r10, %r11}, [%r2+8];" +
                       waitForLoads + "tcgen05.st.sync.aligned.32x32b.x1.b32 [%r2], {%r10};" +
                       "tcgen05.st.sync.aligned.32x32b.x1.unpack::16b.b32 [%r2+1], {%r11};";
  expectCells(mma(shape(128, 32)) + mma(shape(128, 32), "1") + complete() + repack + waitForStores,
              4, [&](int, int lane, int column) {
                uint32_t cell = 0;
                int32_t n = std::array{8, 10, 11, 3}[column];
                std::memcpy(&cell, &c.bytes[(lane * 32 + n) * 2], column ? 2 : 4);
                return cell;
              });
}

TEST_F(Tcgen05, FourBitOperandsArePaddedBesideEightBitOnes) {
  Matrix a = Matrix(128, 32).randomize(1), b = Matrix(32, 32).randomize(2);
  auto product = [&](int, int lane, int n) { return bits(dot(a, b, lane, n)); };
  std::string mixed = mma(shape(128, 32) | f32Result | 5 << 7, "0", "f8f6f4");
  arrange(e4m3.pack(transposed(b)), startOfB);
  arrange(e2m1.pack(a), 0);
  expectCells(mixed + complete(), 32, product);
  for (int32_t i = 0; i < 128 * 32; ++i)
    image(0, offsetOf(i / 32, i % 32)) = e2m1.encode(a.get(0, i)) << 2;
  expectCells(copy("128x256b", 64) + fromTmem(mixed) + complete(), 32, product);
}

TEST_F(Tcgen05, SixBitOperandsFillTwelveBytesOfAChunk) {
  Matrix a = Matrix(128, 32).randomize(1), b = Matrix(32, 32).randomize(2);
  auto pack = [&](const Matrix &matrix, Minifloat format, uint32_t start) {
    for (int32_t i = 0; i < matrix.rows * 32; ++i)
      for (int32_t bit = 0, at = i % 16 * 6; bit < 6; ++bit, ++at)
        image(0, start + offsetOf(i / 32, i % 32 / 16 * 16 + at / 8)) |=
            (format.encode(matrix.get(0, i)) >> bit & 1) << at % 8;
  };
  pack(a, {"e2m3", 2, 3}, 0);
  pack(transposed(b), {"e3m2", 3, 2}, startOfB);
  expectCells(mma(shape(128, 32) | f32Result | 3 << 7 | 4 << 10, "0", "f8f6f4") + complete(), 32,
              [&](int, int lane, int n) { return bits(dot(a, b, lane, n)); });
}

TEST_F(Tcgen05, MultipliesEveryPairOfEightBitIntegers) {
  Matrix a = randomBytes(128, 1), b = randomBytes(32, 2);
  arrange(a, 0);
  arrange(b, startOfB);
  for (uint32_t signs : {0U, signedA, signedB, signedA | signedB}) {
    uint32_t description = shape(128, 32) | s32Result | signs;
    expectCells(copy("128x256b", 64) + mma(description, "0", "i8") +
                    fromTmem(mma(description, "1", "i8")) + complete(),
                32, [&](int, int lane, int n) {
                  return 2 * dotOfBytes(a, signs & signedA, b, signs & signedB, lane, n);
                });
  }
}

TEST_F(Tcgen05, APairsIntegerSumsWrapOrSaturate) {
  usePairs();
  Matrix a = randomBytes(256, 1), b = randomBytes(32, 2);
  arrange(a, 0);
  arrange(b, startOfB);
  for (uint32_t mode : {0U, saturating})
    for (int64_t start : {INT32_MAX - 1000, INT32_MIN + 1000}) {
      std::string code = fmt::format("mov.b32 %r9, {};", start);
      for (int32_t column = 0; column < 32; ++column)
        code += fmt::format("tcgen05.st.sync.aligned.32x32b.x1.b32 [%r2+{}], {{%r9}};", column);
      code += waitForStores + handOver +
              mma(shape(256, 32) | s32Result | signedA | signedB | mode, "1", "i8");
      expectCells(code + complete(), 32, [&](int cta, int lane, int n) {
        int64_t sum = start + dotOfBytes(a, true, b, true, cta * 128 + lane, n);
        return mode ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum;
      });
    }
}

TEST_F(Tcgen05, IntegersHaveTheirOwnRules) {
  uint32_t legal = shape(128, 24) | s32Result;
  EXPECT_EQ(runAllocated(mma(legal, "0", "i8") + complete()), "");
  for (auto [description, complaint] : std::initializer_list<std::pair<uint32_t, const char *>>{
           {shape(128, 40) | s32Result, "has an N"},
           {shape(128, 32) | f32Result, "a result type"},
           {legal | 2 << 7, "an operand type"},
           {legal | 3 << 13, "negates integers"}})
    EXPECT_TRUE(mentions(runAllocated(mma(description, "0", "i8")), {complaint}));
  EXPECT_TRUE(
      mentions(runAllocated(mma(shape(128, 32) | f32Result | saturating)), {"saturates floats"}));
  usePairs();
  EXPECT_TRUE(mentions(runAllocated(mma(shape(256, 48) | s32Result, "0", "i8")), {"has an N"}));
  target = "sm_103a";
  EXPECT_TRUE(
      mentions(runAllocated(mma(legal, "0", "i8")), {"needs sm_100a, but the target is sm_103a"}));
}

TEST_F(Tcgen05, PowersOfTwoCanScaleBlocksOfSixteen) {
  Matrix a = Matrix(128, 64).randomize(1), b = Matrix(64, 32).randomize(2);
  arrange(e2m1.pack(a), 0);
  arrange(e2m1.pack(transposed(b)), startOfB);
  // Both operands have the scales 1, 2, 4 and 8.
  for (int32_t i = 0; i < 32 * 16; ++i)
    image(0, startOfScales + offsetOf(i / 16, i % 16)) = 127 + i % 4;
  for (int32_t i = 0; i < 128 * 64; ++i)
    a.set(0, i, a.get(0, i) * (1 << i % 64 / 16 * 2));
  expectCells(copy("32x128b.warpx4", 64, startOfScales) +
                  mma(shape(128, 32) | 1 << 7 | 1 << 10 | 1 << 23, "[%r1+64], [%r1+64], 0",
                      "mxf4nvf4.block_scale.block16") +
                  complete(),
              32, [&](int, int lane, int n) { return bits(dot(a, b, lane, n)); });
}

TEST_F(Tcgen05, APairTakesATransposedOrFromTmem) {
  usePairs();
  Matrix a = Matrix(256, 16).randomize(1), b = Matrix(16, 32).randomize(2);
  auto product = [&](int cta, int lane, int n) { return bits(dot(a, b, cta * 128 + lane, n)); };
  uint32_t description = shape(256, 32) | f32Result | bf16Operands;
  arrange(a, 0);
  arrange(transposed(b), startOfB);
  expectCells(copy("128x256b", 64) + fromTmem(mma(description)) + complete(), 32, product);
  for (int32_t m = 0; m < 256; ++m)
    for (int32_t k = 0; k < 16; ++k)
      std::memcpy(&image(m / 128, m % 128 / 8 * 256 + k * 16 + m % 8 * 2),
                  &a.bytes[(m * 16 + k) * 2], 2);
  expectCells(mma(description | 1 << 15) + complete(), 32, product);
}

TEST_F(Tcgen05, CopiesSpreadTheirRowsOverTheQuarters) {
  for (uint32_t row = 0; row < 128; ++row)
    image(0, offsetOf(row, 4)) = row;
  auto expectRows = [&](const char *form, std::array<int32_t, 4> firsts) {
    expectCells(copy(form, 0) + complete(), 2, [&](int, int lane, int column) {
      return column * (firsts[lane / 32] + lane % 32);
    });
  };
  expectRows("128x128b", {0, 32, 64, 96});
  expectRows("64x128b.warpx2::02_13", {0, 32, 0, 32});
  expectRows("64x128b.warpx2::01_23", {0, 0, 32, 32});
  expectRows("32x128b.warpx4", {0, 0, 0, 0});
}

TEST_F(Tcgen05, APairFoldsAResultOf128RowsAndItsScales) {
  usePairs();
  Matrix a = Matrix(128, 32).randomize(1), b = Matrix(32, 64).randomize(2);
  arrange(e4m3.pack(a), 0);
  arrange(e4m3.pack(transposed(b)), startOfB);
  auto exponentOf = [](int32_t index) { return index % 5; };
  for (int32_t i = 0; i < 128; ++i) {
    image(i / 64, startOfScales + offsetOf(i % 32, i % 64 / 32 * 4 + 1)) = 127 + exponentOf(i);
    image(i / 64, startOfScales + 1024 + offsetOf(i % 64, 3)) = 127 - exponentOf(i % 64);
  }
  std::string scales = copy("32x128b.warpx4", 64, startOfScales) +
                       copy("64x128b.warpx2::01_23", 68, startOfScales + 1024);
  uint32_t description = shape(128, 64) | 1 << 23 | 1 << 29 | 3 << 4;
  expectCells(scales + mma(description, "[%r1+64], [%r1+68], 0", "mxf8f6f4.block_scale") +
                  complete(),
              32, [&](int cta, int lane, int column) {
                int32_t m = cta * 64 + lane % 64, n = lane / 64 * 32 + column;
                return bits(dot(a, b, m, n) * (1 << exponentOf(m)) / (1 << exponentOf(n)));
              });
}

TEST_F(Tcgen05, APairsCopiesCanSignalOneCta) {
  usePairs();
  Matrix matrix = Matrix(16, 8).randomize(1);
  addMap(matrix, 8, 8, 0);
  std::string copy = R"(
    @%p2 mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 256;
    and.b32 %r6, %bar, 0xFEFFFFFF; shl.b32 %r7, %r3, 3;
    @%first cp.async.bulk.tensor.2d.cta_group::2.shared::cluster.global.mbarrier::complete_tx::bytes
      [%s], [%map0, {0, %r7}], [%r6];)";
  std::string rest = "@!%p2 bra landed; WAIT(%bar, 0) landed:" + sync +
                     "ld.shared.b32 %r8, [%s]; @%first st.global.b32 [%d1], %r8;";
  ASSERT_EQ(runAllocated(copy + rest), "");
  for (int32_t cta = 0; cta < 2; ++cta)
    EXPECT_EQ(std::memcmp(&out[cta * 4096], &matrix.bytes[cta * 128], 4), 0);
  EXPECT_TRUE(mentions(runAllocated(replaced(copy, ".cta_group::2") + rest),
                       {"must signal a barrier in the block that it fills"}));
}

TEST_F(Tcgen05, AResultNeedsItsCommitItsWaitAndAFence) {
  std::string code =
      "\n.loc 1 30 9\n" + mma() + complete() + "\n.loc 1 31 9\n" + load + waitForLoads;
  EXPECT_EQ(runAllocated(code + use), "");
  EXPECT_TRUE(mentions(runAllocated(replaced(code, "WAIT(%bar, 0)", sync)),
                       {"race", "of tensor memory in block 0", "write by lane 0 of producer",
                        "test.tile:30:9", "test.tile:31:9", "tcgen05.commit"}));
  EXPECT_TRUE(mentions(runAllocated(replaced(code, commit())), {"deadlock", "barrier 'ready'[0]"}));
  EXPECT_TRUE(mentions(runAllocated(replaced(code, after)),
                       {"missing fence: no tcgen05.fence::after_thread_sync"}));
  EXPECT_TRUE(mentions(runAllocated(commit() + replaced(code, commit())), {"race"}));
  std::string byAnotherLane = "setp.eq.u32 %p2, %t, 1;" + commit();
  EXPECT_TRUE(mentions(runAllocated(replaced(code, commit(), byAnotherLane)), {"race"}));
  std::string relaxed = "again: mbarrier.try_wait.parity.relaxed.cluster.shared.b64 %p0, [%bar], 0;"
                        "@!%p0 bra again;";
  EXPECT_EQ(runAllocated(replaced(code, "WAIT(%bar, 0)", relaxed)), "");
}

TEST_F(Tcgen05, LoadsAndStoresAreHandedOverWithAWaitAndTwoFences) {
  for (const auto &[access, wait] :
       {std::pair(load, waitForLoads), std::pair(store(), waitForStores)}) {
    std::string code = access + wait + handOver + mma() + complete();
    EXPECT_EQ(runAllocated(code), "");
    EXPECT_TRUE(mentions(runAllocated(replaced(code, wait)), {"race", wait.substr(0, 16)}));
    EXPECT_TRUE(mentions(runAllocated(replaced(code, sync)), {"race"}));
    EXPECT_TRUE(mentions(runAllocated(replaced(code, before)), {"no tcgen05.fence::before"}));
    EXPECT_TRUE(mentions(runAllocated(replaced(code, sync + after, after + sync)),
                         {"no tcgen05.fence::after"}));
  }
}

TEST_F(Tcgen05, AWarpWaitsForItsOwnLoadsAndStores) {
  EXPECT_EQ(runAllocated(store() + waitForStores + load + waitForLoads + use), "");
  EXPECT_TRUE(mentions(runAllocated(store() + waitForLoads + load), {"race", "wait::st"}));
  EXPECT_TRUE(mentions(runAllocated(load + waitForStores + store()), {"race", "wait::ld"}));
  EXPECT_TRUE(mentions(runAllocated(load + use),
                       {"register in flight: %r20 is read before a tcgen05.wait::ld"}));
  EXPECT_TRUE(mentions(runAllocated(load + "mov.b32 %r21, 0;"), {"%r21 is written"}));
}

TEST_F(Tcgen05, OnlyTheManualsPairsKeepTheirOrder) {
  std::string fillA = copy("128x256b", 64), readA = fromTmem(mma());
  std::string narrower = mma(shape(128, 16) | f32Result | bf16Operands);
  std::string overwriteA = replaced(mma(), "[%r1]", "[%r1+64]");
  EXPECT_EQ(runAllocated(fillA + readA + mma() + complete()), "");
  for (const std::string &next : {narrower, overwriteA, fillA}) {
    options.requirePipelinedPairs = true;
    EXPECT_TRUE(mentions(runAllocated(fillA + readA + next + complete()), {"race"})) << next;
    options.requirePipelinedPairs = false;
    EXPECT_EQ(runAllocated(fillA + readA + next + complete()), "");
  }
  EXPECT_TRUE(mentions(runAllocated(replaced(mma(), "%p2", "%p1")), {"race", "lane 1 of"}));
}

TEST_F(Tcgen05, FencesCarryAPipelineToAnotherThread) {
  std::string first = mma() + handOver, second = "setp.eq.u32 %p2, %t, 64;" + mma() + complete();
  EXPECT_EQ(runAllocated(first + second), "");
  EXPECT_TRUE(mentions(runAllocated(replaced(first, before) + second), {"race"}));
  EXPECT_TRUE(mentions(runAllocated(replaced(first, after) + second), {"race"}));
}

TEST_F(Tcgen05, SharedOperandsMustLastUntilTheCommit) {
  std::string refill = "@%first st.shared.b32 [%s], 0;";
  for (const std::string &reader : {mma(), copy("128x256b", 0)}) {
    EXPECT_EQ(runAllocated(reader + complete() + refill), "");
    EXPECT_TRUE(mentions(runAllocated(reader + commit() + refill),
                         {"race", "byte 0 of buffer 'data'", "asynchronous read"}));
    EXPECT_TRUE(mentions(runAllocated(refill + reader), {"no fence.proxy.async"}));
  }
}

TEST_F(Tcgen05, JunkIsFollowedThroughTmem) {
  std::string read = load + waitForLoads;
  EXPECT_TRUE(mentions(runAllocated(read + use), {"uninitialized value", "of tensor memory"}));
  uint32_t description = shape(128, 32) | f32Result | bf16Operands;
  EXPECT_TRUE(mentions(runAllocated(mma(description, "1") + complete() + read + use),
                       {"of tensor memory, which nothing wrote", "tcgen05.mma"}));
  // Only the first 8 columns of B lie in what the prologue writes.
  std::string partly = replaced(mma(), std::to_string(descriptor(startOfB)),
                                std::to_string(descriptor(imageBytes - 256))) +
                       complete() + read;
  EXPECT_EQ(runAllocated(partly + use), "");
  EXPECT_TRUE(mentions(runAllocated(partly + "st.global.b32 [%mine], %r28;"),
                       {"uninitialized value", "byte 12288 of buffer 'data'"}));
}

TEST_F(Tcgen05, AWarpStaysInItsLanesAndInTheAllocation) {
  EXPECT_TRUE(mentions(runAllocated(replaced(load, "[%r2]", "[%r1]") + waitForLoads),
                       {"out of bounds: 32 lanes from lane 0", "reaches only lanes"}));
  EXPECT_TRUE(mentions(runAllocated(store(121)), {"out of bounds", "columns 128 to 255"}));
  EXPECT_TRUE(mentions(runAllocated("tcgen05.ld.sync.aligned.16x64b.x1.b32 {%r9}, [%r2+0x80000];"),
                       {"misaligned"}));
  EXPECT_TRUE(mentions(runAllocated(replaced(mma(), "[%r1]", "[%r1+0x100000]")), {"misaligned"}));
  EXPECT_TRUE(mentions(runAllocated(replaced(mma(), "[%r1]", "[0]")), {"out of bounds"}));
  EXPECT_TRUE(
      mentions(runAllocated(replaced(fromTmem(mma()), "+64", "+24")), {"overlaps its result"}));
}

TEST_F(Tcgen05, AllocationsFollowTheRules) {
  EXPECT_TRUE(mentions(run(prologue()), {"early exit", "no tcgen05.dealloc of the 128 columns"}));
  EXPECT_TRUE(mentions(run(prologue() + allocate(96)), {"a power of two from 32 to 512, not 96"}));
  EXPECT_TRUE(mentions(run(prologue() + allocate(256)), {"may not grow"}));
  EXPECT_TRUE(mentions(run(replaced(prologue(), "], 128;", "], 512;") + sync + allocate(32)),
                       {"deadlock", "waits for 32 free columns"}));
  EXPECT_TRUE(
      mentions(runAllocated("@%p1 tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" +
                            allocate(32)),
               {"follows tcgen05.relinquish_alloc_permit"}));
  EXPECT_TRUE(mentions(runAllocated(free()), {"has no allocation of 128 columns"}));
  EXPECT_TRUE(mentions(runAllocated(mma() + commit()), {"race", "freeing by"}));
  EXPECT_TRUE(mentions(run(prologue() + free() + sync + load), {"has allocated none"}));
  EXPECT_TRUE(mentions(runAllocated(replaced(mma(), "::1", "::2")), {"the same .cta_group"}));
  EXPECT_TRUE(mentions(
      run(replaced(allocate(32), "@%p1 tcgen05.alloc.cta_group::1", "tcgen05.alloc.cta_group::2")),
      {"has no peer"}));
}

TEST_F(Tcgen05, APairAllocatesAndFreesAsOne) {
  usePairs();
  std::string code = prologue() + mma(shape(256, 32) | f32Result | bf16Operands) + complete() +
                     load + waitForLoads;
  EXPECT_EQ(run(code + sync + free()), "");
  EXPECT_TRUE(mentions(run(code + "bar.sync 0;" + free()), {"race", "freeing by"}));
  EXPECT_TRUE(mentions(run(replaced(code, "barrier.cluster.wait;")),
                       {"race", "may not have started", "tcgen05.alloc"}));
  std::string onlyFirst = "setp.eq.and.u32 %p1, %r3, 0, %p1;";
  EXPECT_TRUE(
      mentions(run(replaced(code, "@%first mbarrier.init", onlyFirst + "@%first mbarrier.init")),
               {"deadlock", "the other block of its pair"}));
  std::string unequal = "mad.lo.u32 %r9, %r3, 32, 32;" + replaced(allocate(32), "32;", "%r9;");
  EXPECT_TRUE(
      mentions(run(code + sync + unequal), {"a pair manages tensor memory as one", "64 columns"}));
  EXPECT_TRUE(mentions(run(code + sync + commit() + free()), {"early exit", "tcgen05.commit"}));
}

TEST_F(Tcgen05, NamesWhatIsWrongWithADescriptor) {
  uint32_t types = f32Result | bf16Operands;
  for (auto [description, complaint] : std::initializer_list<std::pair<uint32_t, const char *>>{
           {shape(256, 32) | types, "for 256 x 32, has an M"},
           {shape(128, 264) | types, "has an N"},
           {shape(128, 32) | types | 1 << 6, "reserved"},
           {shape(128, 32) | f32Result | 2 << 7, "an operand type"},
           {shape(128, 32) | f32Result | 1 << 7, "mixes f16 and bf16"},
           {shape(128, 32) | bf16Operands, "a result type"}})
    EXPECT_TRUE(mentions(runAllocated(mma(description)), {"invalid operation", complaint}));
  EXPECT_TRUE(
      mentions(runAllocated(fromTmem(mma(shape(128, 32) | types | 1 << 15))), {"transposes an A"}));
  EXPECT_TRUE(mentions(runAllocated(replaced(mma(), std::to_string(descriptor(0)), "64")),
                       {"must have 1 in bits 46 to 48"}));
}

} // namespace
} // namespace raddle::simulator::testing
