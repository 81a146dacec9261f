// Bounds, alignment and uninitialized data.
#include "tests/simulator/harness.h"

namespace raddle::simulator::testing {
namespace {

using Memory = KernelTest;

TEST_F(Memory, GlobalAccessesStayInTheirTensor) {
  EXPECT_EQ(run("ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%out+32752];"), "");
  EXPECT_TRUE(mentions(run(".loc 1 9 2\n st.global.b32 [%out+32768], 0;"),
                       {"out of bounds: a store of 4 bytes at byte 32768 of tensor 'out'",
                        "producer (block 0, warp 0) at test.tile:9:2"}));
  EXPECT_TRUE(mentions(run("ld.global.b8 %r0, [%out+-1];"), {"out of bounds", "byte -1"}));
  EXPECT_TRUE(mentions(run("ld.global.b64 %d0, [%out+4];"), {"misaligned", "multiple of 8"}));
}

TEST_F(Memory, StoresKeepOutOfInputsAndOfAViewsGaps) {
  Matrix matrix(4, 16);
  tensors.push_back(matrix.tensor("view", runtime::Access::Out));
  tensors[0].shape[1] = 10;
  auto storeAt = [&](int32_t column) {
    auto address = reinterpret_cast<uintptr_t>(&matrix.bytes[(16 + column) * 2]);
    return run("st.global.b16 [" + std::to_string(address) + "], 0;");
  };
  EXPECT_EQ(storeAt(9), "");
  EXPECT_TRUE(mentions(storeAt(10), {"tensor 'view', in a gap"}));
  tensors[0].access = runtime::Access::In;
  EXPECT_TRUE(mentions(storeAt(9), {"read-only"}));
}

TEST_F(Memory, ABitwiseReductionTouchesOnlyTheBytesThatItCanChange) {
  Matrix matrix(1, 2);
  tensors.push_back(matrix.tensor("half", runtime::Access::Out));
  tensors[0].shape[1] = 1;
  std::string word = std::to_string(reinterpret_cast<uintptr_t>(matrix.bytes.data()));
  EXPECT_EQ(run("red.global.or.b32 [" + word + "], 0x0F00;"), "");
  EXPECT_EQ(matrix.bytes[1] & std::byte{0xF}, std::byte{0xF});
  EXPECT_TRUE(mentions(run("red.global.and.b32 [" + word + "], 0xFF0FFFFF;"), {"out of bounds"}));
}

TEST_F(Memory, AVectorReductionAddsEachFloat) {
  EXPECT_EQ(run("mov.b32 %r0, 0x3F800000; mov.b32 %r1, 0x40004040;"
                "red.global.add.v2.noftz.bf16x2 [%out], {%r0, %r1};"),
            "");
  // Each of 32 lanes adds 0, 1, 3 and 2.
  EXPECT_EQ(out[0], 0x42000000U);
  EXPECT_EQ(out[1], 0x428042C0U);
  EXPECT_TRUE(mentions(run("mov.b32 %r0, 0; red.global.add.v4.f32 [%out+8], {%r0, %r0, %r0, %r0};"),
                       {"misaligned", "multiple of 16"}));
}

TEST_F(Memory, SharedAccessesStayInTheCta) {
  EXPECT_EQ(run("st.shared.b32 [%s+32764], 0; st.global.b32 [%out], %s;"), "");
  EXPECT_EQ(out[0], 1024U);
  EXPECT_TRUE(mentions(run("st.shared.b32 [%s+32768], 0;"), {"out of bounds", "33792"}));
  EXPECT_TRUE(mentions(run("st.shared.b32 [%s+-4], 0;"), {"out of bounds", "1020"}));
  EXPECT_TRUE(mentions(run("ld.shared.v2.b32 {%r0, %r1}, [%s+4];"),
                       {"misaligned: byte 4 of buffer 'data'"}));
}

TEST_F(Memory, JunkMustNotReachAStoreAnAddressOrABranch) {
  std::string read = ".loc 1 5 1\n ld.shared.b32 %r0, [%s+64];\n .loc 1 6 1\n";
  EXPECT_TRUE(mentions(run(read + "mul.f32 %r1, %r0, 0f00000000; st.global.b32 [%mine], %r1;"),
                       {"uninitialized value: a store to global memory", "byte 64 of buffer 'data'",
                        "test.tile:5:1", "test.tile:6:1"}));
  EXPECT_TRUE(mentions(run(read + "ld.shared.b32 %r1, [%r0];"), {"an address depends"}));
  EXPECT_TRUE(mentions(run(read + "setp.eq.s32 %p0, %r0, 5; @%p0 bra end; end:"), {"a branch"}));
  EXPECT_TRUE(mentions(run("st.global.b32 [%mine], %r7;"), {"register %r7, which nothing wrote"}));
}

TEST_F(Memory, JunkIsFollowedThroughSharedMemoryAndShuffles) {
  std::string code = R"(
    @%first st.shared.b32 [%s], 1;
    mad.lo.s32 %r1, %t, 4, %s; ld.shared.b32 %r0, [%r1];
    st.shared.b32 [%r1+256], %r0; ld.shared.b32 %r0, [%r1+256];
    shfl.sync.idx.b32 %r0, %r0, 0, 31, -1; st.global.b32 [%mine], %r0;)";
  EXPECT_EQ(run(code), "");
  EXPECT_TRUE(mentions(run(replaced(code, "%r0, 0, 31", "%r0, 1, 31")),
                       {"uninitialized value", "byte 4 of buffer 'data'"}));
}

TEST_F(Memory, JunkMayBeComputedOnAndDiscarded) {
  std::string read = "ld.shared.b32 %r0, [%s]; add.f32 %r0, %r0, %r0;";
  std::string store = "st.global.b32 [%mine], %r1;";
  EXPECT_EQ(run(read + "selp.b32 %r1, %r0, 3, 0;" + store), "");
  EXPECT_EQ(run(read + "and.b32 %r1, %r0, 0;" + store), "");
  EXPECT_EQ(run(read + "@%first mov.b32 %r1, 3; @%first " + store), "");
  std::string pack = read + "cvt.rn.bf16x2.f32 %r1, %r0, 0f3F800000;";
  EXPECT_EQ(run(pack + "st.global.b16 [%mine], %r1;"), "");
  EXPECT_TRUE(mentions(run(pack + store), {"uninitialized value"}));
}

} // namespace
} // namespace raddle::simulator::testing
