// TMA copies: where their bytes land, and what must order them.
#include "tests/simulator/harness.h"

#include <fmt/core.h>

namespace raddle::simulator::testing {
namespace {

using runtime::ElementType;

class Tma : public KernelTest {
protected:
  Tma() {
    for (int32_t i = 0; i < matrix.rows * matrix.columns; ++i)
      matrix.set(0, i, i + 1);
  }

  /// Loads a box of that many bytes, and copies them to `out`.
  static std::string load(const std::string &coordinates, int32_t bytes, int32_t rank = 2) {
    return fmt::format(R"(
      @%first mbarrier.init.shared.b64 [%bar], 1;
      fence.mbarrier_init.release.cluster; bar.sync 0; prefetch.tensormap [%map0];
      @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], {1};
      @%first cp.async.bulk.tensor.{2}d.shared::cluster.global.tile.mbarrier::complete_tx::bytes
        [%s], [%map0, {{{0}}}], [%bar];
      WAIT(%bar, 0)
      shl.b32 %r0, %t, 2;
      copy: add.s32 %r1, %r0, %s; ld.shared.b32 %r2, [%r1];
        cvt.u64.u32 %d0, %r0; add.s64 %d0, %d0, %out; st.global.b32 [%d0], %r2;
        add.s32 %r0, %r0, 128; setp.lt.u32 %p0, %r0, {1}; @%p0 bra copy;)",
                       coordinates, bytes, rank);
  }

  float loaded(int32_t index) const { return std::bit_cast<float>(out[index]); }

  Matrix matrix{12, 40, ElementType::F32};
};

TEST_F(Tma, ALoadSwizzlesAndFillsTheOutsideWithZeros) {
  for (int32_t width : {0, 32, 64, 128}) {
    int32_t columns = width ? width / 4 : 12;
    parameters.clear();
    addMap(matrix, 16, columns, width);
    ASSERT_EQ(run(load("36, -1", 16 * columns * 4)), "");
    for (int32_t row = 0; row < 16; ++row)
      for (int32_t column = 0; column < columns; ++column) {
        // The manual's tables: 16-byte chunks trade places by the index of their 128 bytes.
        int32_t chunk = width ? (column / 4) ^ (row * width / 128 % (width / 16)) : column / 4;
        bool inside = row >= 1 && row <= 12 && column < 4;
        ASSERT_EQ(loaded(row * columns + chunk * 4 + column % 4),
                  inside ? matrix.get(row - 1, 36 + column) : 0)
            << width << ": " << row << ", " << column;
      }
  }
}

TEST_F(Tma, ALoadWalksFiveAxes) {
  tensors.push_back(matrix.tensor("matrix", runtime::Access::In));
  addMap({ElementType::F32,
          matrix.bytes.data(),
          5,
          {3, 2, 2, 2, 2},
          {4, 640, 16, 160, 32},
          {4, 2, 1, 2, 2}});
  ASSERT_EQ(run(load("0, 0, 1, 0, 0", 128, 5)), "");
  for (int32_t i = 0; i < 32; ++i)
    EXPECT_EQ(loaded(i),
              i % 4 == 3 ? 0 : 1 + i % 4 + i / 4 % 2 * 160 + 4 + i / 8 % 2 * 40 + i / 16 * 8);
}

TEST_F(Tma, ALoadOverWhatThreadsReadNeedsAFence) {
  addMap(matrix, 8, 32, 128);
  std::string code = load("0, 0", 1024) + R"(
    bar.sync 0; fence.proxy.async.shared::cta;
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 1024;
    @%first cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes
      [%s], [%map0, {0, 0}], [%bar];
    WAIT(%bar, 1))";
  EXPECT_EQ(run(code), "");
  EXPECT_TRUE(mentions(run(replaced(code, "fence.proxy.async.shared::cta;")),
                       {"missing fence: no fence.proxy.async", "read by", "asynchronous write"}));
}

TEST_F(Tma, ALoadMustBeAwaitedAndCounted) {
  addMap(matrix, 8, 32, 128);
  std::string code = load("0, 0", 1024);
  for (launch.seed = 0; launch.seed < 8; ++launch.seed) {
    EXPECT_NE(run(replaced(code, "WAIT(%bar, 0)")), "");
    EXPECT_NE(run(replaced(code, "WAIT(%bar, 0)", "WAIT(%bar, 1)")), "");
    EXPECT_TRUE(mentions(run(code.substr(0, code.find("WAIT"))), {"early exit", "buffer 'data'"}));
  }
  EXPECT_TRUE(mentions(run(replaced(code, "1024;", "1040;")), {"deadlock", "and 16 bytes"}));
  EXPECT_TRUE(mentions(run(replaced(code, "fence.mbarrier_init.release.cluster;")),
                       {"missing fence", "fence.mbarrier_init"}));
}

TEST_F(Tma, ALoadMustBeAligned) {
  addMap(matrix, 8, 32, 128);
  EXPECT_TRUE(mentions(run(load("2, 0", 1024)), {"misaligned", "16 bytes in its row, not at 8"}));
  EXPECT_TRUE(mentions(run(replaced(load("0, 0", 1024), "[%s]", "[%s+64]")),
                       {"misaligned", "multiple of 128"}));
  EXPECT_TRUE(mentions(run(replaced(load("0, 0", 1024), "[%s]", "[%s+32768]")), {"out of bounds"}));
}

TEST_F(Tma, ARowLandsWhereTheWholeBoxWouldPutIt) {
  addMap(matrix, 1, 32, 128);
  std::string code = replaced(load("0, 3", 128), "[%s]", "[%s+384]");
  ASSERT_EQ(run(replaced(code, "ld.shared.b32 %r2, [%r1]", "ld.shared.b32 %r2, [%r1+384]")), "");
  for (int32_t column = 0; column < 32; ++column)
    EXPECT_EQ(loaded((column / 4 ^ 3) * 4 + column % 4), matrix.get(3, column));
}

TEST_F(Tma, AMulticastFillsEveryCtaInItsMask) {
  launch.ctas = step.clusterSize = 2;
  addMap(matrix, 1, 32, 0);
  std::string code = R"(
    @%first mbarrier.init.shared.b64 [%bar], 1;
    fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;
    mov.u32 %r0, %cluster_ctarank; mad.lo.s32 %r1, %r0, 128, %s;
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 256;
    @%first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster
      [%r1], [%map0, {0, %r0}], [%bar], 3;
    WAIT(%bar, 0)
    mad.lo.s32 %r1, %t, 8, %s; ld.shared.b32 %r2, [%r1];
    mad.wide.u32 %d0, %r0, 128, %mine; st.global.b32 [%d0], %r2;)";
  for (launch.seed = 0; launch.seed < 8; ++launch.seed) {
    ASSERT_EQ(run(code), "");
    for (int32_t i = 0; i < 64; ++i)
      ASSERT_EQ(loaded(i), matrix.get(i % 32 / 16, i % 16 * 2));
    EXPECT_TRUE(mentions(run(replaced(code, "barrier.cluster.arrive; barrier.cluster.wait;")),
                         {"initializ"}));
  }
  EXPECT_TRUE(mentions(run(replaced(code, "[%bar], 3", "[%bar], 7")), {"multicast mask 0b111"}));
}

/// Stores a box of 4 x 8 zeros at column 36 of row 10, and then reuses its buffer.
const std::string store = R"(
  mad.lo.s32 %r1, %t, 4, %s; st.shared.b32 [%r1], 0;
  fence.proxy.async.shared::cta; bar.warp.sync -1;
  @%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map0, {36, 10}], [%s];
  @%first cp.async.bulk.commit_group;
  @%first cp.async.bulk.wait_group.read 0;
  bar.sync 0; st.shared.b32 [%r1], 1;
)";

TEST_F(Tma, AStoreIsClippedAtTheTensorsEdge) {
  addMap(matrix, 4, 8, 0);
  ASSERT_EQ(run(store), "");
  for (int32_t i = 0; i < matrix.rows * matrix.columns; ++i)
    ASSERT_EQ(matrix.get(0, i), i / 40 >= 10 && i % 40 >= 36 ? 0 : i + 1);
  EXPECT_TRUE(mentions(run(replaced(store, "36, 10", "36, -1")), {"no negative coordinate"}));
}

TEST_F(Tma, AReductionAddsInTheMapsType) {
  launch.ctas = 3;
  addMap(matrix, 4, 8, 0);
  std::string code = replaced(replaced(store, "[%r1], 0;", "[%r1], 0f3F000000;"),
                              "cp.async.bulk.tensor.2d.global.shared::cta",
                              "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add");
  ASSERT_EQ(run(code), "");
  for (int32_t i = 0; i < matrix.rows * matrix.columns; ++i)
    ASSERT_EQ(matrix.get(0, i), i + 1 + (i / 40 >= 10 && i % 40 >= 36 ? 1.5 : 0));
}

TEST_F(Tma, AStoreIsClippedOnlyAtSixteenBytes) {
  tensors.push_back(matrix.tensor("view", runtime::Access::Out));
  tensors[0].shape[1] = 38;
  addMap({ElementType::F32, matrix.bytes.data(), 2, {38, 12}, {4, 160}, {8, 4}});
  EXPECT_TRUE(mentions(run(store), {"out of bounds: a store of 16 bytes", "tensor 'view'"}));
}

TEST_F(Tma, AStoreNeedsItsFenceAndItsWait) {
  addMap(matrix, 4, 8, 0);
  std::string wait = "@%first cp.async.bulk.wait_group.read 0;";
  EXPECT_TRUE(mentions(run(replaced(store, "fence.proxy.async.shared::cta;")),
                       {"missing fence: no fence.proxy.async", "asynchronous read"}));
  EXPECT_TRUE(mentions(run(replaced(store, "bar.warp.sync -1;")), {"race"}));
  EXPECT_TRUE(mentions(run(replaced(store, wait)), {"race"}));
  EXPECT_TRUE(mentions(run(replaced(store, "read 0", "read 1")), {"race"}));
  EXPECT_TRUE(mentions(run(replaced(store, "@%first cp.async.bulk.commit_group;")), {"race"}));
  EXPECT_TRUE(mentions(run(replaced(store, wait, "@!" + wait.substr(1))), {"race"}));
  EXPECT_TRUE(mentions(run(store.substr(0, store.find(wait))), {"early exit"}));
  EXPECT_TRUE(mentions(run(replaced(store, "st.shared.b32 [%r1], 0;")), {"uninitialized value"}));
}

} // namespace
} // namespace raddle::simulator::testing
