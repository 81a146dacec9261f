// What single instructions compute. Expected values are worked out from the PTX manual.
#include "tests/simulator/harness.h"

#include <cstring>
#include <numeric>

namespace raddle::simulator::testing {
namespace {

struct Case {
  const char *code;
  uint64_t expected;
};

class Instructions : public KernelTest {
protected:
  /// Each case leaves its result in %p0, %h0, %r0 or %d0; the first of them that it names.
  void expectResults(std::initializer_list<Case> cases) {
    for (const Case &each : cases) {
      std::string code = each.code;
      std::string widen = code.find("%d0") != std::string::npos   ? ""
                          : code.find("%r0") != std::string::npos ? "cvt.u64.u32 %d0, %r0;"
                          : code.find("%h0") != std::string::npos ? "cvt.u64.u16 %d0, %h0;"
                                                                  : "selp.u64 %d0, 1, 0, %p0;";
      ASSERT_EQ(run(code + ";" + widen + "@%first st.global.u64 [%out], %d0;"), "") << code;
      uint64_t result = 0;
      std::memcpy(&result, out.data(), sizeof result);
      EXPECT_EQ(result, each.expected) << code;
    }
  }

  /// The code leaves a result in each thread's %r0.
  template <typename Expected>
  void expectPerThread(const std::string &code, Expected expected) {
    ASSERT_EQ(run(code + "st.global.u32 [%mine], %r0;"), "") << code;
    for (int32_t t = 0; t < step.threads; ++t)
      ASSERT_EQ(out[t], static_cast<uint32_t>(expected(t))) << "thread " << t << " of " << code;
  }
};

TEST_F(Instructions, IntegerArithmetic) {
  expectResults({{"add.s32 %r0, -1, 3", 2},
                 {"sub.s16 %h0, 1, 2", 0xFFFF},
                 {"add.s16x2 %r0, 0x0001FFFF, 0x00020001", 0x00030000},
                 {"mul.lo.s32 %r0, 0x10001, 0x10001", 0x20001},
                 {"mul.hi.s32 %r0, -2, 3", 0xFFFFFFFF},
                 {"mul.hi.u32 %r0, -2, 3", 2},
                 {"mul.hi.u64 %d0, -1, -1", 0xFFFFFFFFFFFFFFFE},
                 {"mul.wide.u32 %d0, -1, -1", 0xFFFFFFFE00000001},
                 {"mul.wide.u16 %r0, -1, -1", 0xFFFE0001},
                 {"mad.wide.s32 %d0, -3, 4, 0x100000000", 0xFFFFFFF4},
                 {"div.s32 %r0, -7, 2", 0xFFFFFFFD},
                 {"rem.s32 %r0, -7, 2", 0xFFFFFFFF},
                 {"div.u32 %r0, -8, 2", 0x7FFFFFFC},
                 {"div.s64 %d0, 0x8000000000000000, -1", 0x8000000000000000},
                 {"div.u32 %r0, 1, 0", 0xFFFFFFFF},
                 {"min.s32 %r0, -1, 1", 0xFFFFFFFF},
                 {"min.u32 %r0, -1, 1", 1},
                 {"min.relu.s32 %r0, -1, 1", 0},
                 {"max.s64 %d0, -1, 1", 1},
                 {"abs.s32 %r0, -5", 5},
                 {"neg.s32 %r0, 5", 0xFFFFFFFB}});
}

TEST_F(Instructions, Bits) {
  expectResults({{"shl.b32 %r0, 1, 32", 0},
                 {"shr.s32 %r0, 0x80000000, 100", 0xFFFFFFFF},
                 {"shr.u32 %r0, -1, 32", 0},
                 {"shl.b32 %r0, 1, -1", 0},
                 {"shl.b64 %d0, 1, 63", 0x8000000000000000},
                 {"shl.b64 %d0, 1, 64", 0},
                 {"shr.u64 %d0, -1, 64", 0},
                 {"shr.s64 %d0, 0x8000000000000000, -1", 0xFFFFFFFFFFFFFFFF},
                 {"shr.s64 %d0, 0x4000000000000000, 64", 0},
                 {"shr.u32 %r0, -1, 4", 0x0FFFFFFF},
                 {"shf.l.wrap.b32 %r0, 0xAB000000, 0x12345678, 40", 0x345678AB},
                 {"shf.r.clamp.b32 %r0, 1, 2, 40", 2},
                 {"shf.r.wrap.b32 %r0, 0x12345678, 0xAB, 40", 0xAB123456},
                 {"bfind.u32 %r0, 0x50", 6},
                 {"bfind.u32 %r0, 0", 0xFFFFFFFF},
                 {"bfind.s32 %r0, -8", 2},
                 {"bfind.s32 %r0, -1", 0xFFFFFFFF},
                 {"bfind.shiftamt.u64 %r0, 0x50", 57},
                 {"bfe.u32 %r0, 0xABCD, 4, 8", 0xBC},
                 {"bfe.s32 %r0, 0xABCD, 4, 8", 0xFFFFFFBC},
                 {"bfe.s32 %r0, 0x80000000, 28, 8", 0xFFFFFFF8},
                 {"bfi.b32 %r0, 0xFF5, 0xAAAA, 4, 4", 0xAA5A},
                 {"prmt.b32 %r0, 0x33221100, 0x77665584, 0xC531", 0xFF553311},
                 {"lop3.b32 %r0, 0xF0, 0xCC, 0xAA, 0x6A", 0x6A},
                 {"lop3.b32 %r0, 0x12345678, 0x000F000F, 0x43004300, 0xEA", 0x43044308},
                 {"popc.b32 %r0, -2", 31},
                 {"clz.b64 %r0, 1", 63},
                 {"brev.b32 %r0, 6", 0x60000000},
                 {"not.pred %p0, 1", 0},
                 {"mov.b32 %r0, {1, 2}", 0x00020001},
                 {"mov.b64 {_, %r0}, 0x500000004", 5}});
}

TEST_F(Instructions, Comparisons) {
  expectResults({{"setp.lt.s32 %p0, -1, 0", 1},
                 {"setp.lt.u32 %p0, -1, 0", 0},
                 {"setp.hs.u16 %p0, 3, 3", 1},
                 {"setp.eq.b32 %p1|%p0, 3, 3", 0},
                 {"setp.ge.and.s32 %p0, 3, 3, !%first", 0},
                 {"setp.ne.f32 %p0, 0f7FC00000, 0f00000000", 0},
                 {"setp.neu.f32 %p0, 0f7FC00000, 0f00000000", 1},
                 {"setp.eq.f32 %p0, 0f80000000, 0f00000000", 1},
                 {"setp.nan.bf16 %p0, 0x7FC0, 0", 1},
                 {"setp.gt.f16x2 %p1|%p0, 0x3C000000, 0", 1},
                 {"testp.subnormal.f32 %p0, 0f00000001", 1},
                 {"selp.b32 %r0, 4, 5, %first", 4}});
}

TEST_F(Instructions, FloatArithmetic) {
  expectResults({{"add.rn.f32 %r0, 0f3F800000, 0f33800000", 0x3F800000},
                 {"add.rp.f32 %r0, 0f3F800000, 0f00800000", 0x3F800001},
                 {"sub.rz.f32 %r0, 0f3F800000, 0f00800000", 0x3F7FFFFF},
                 {"add.sat.f32 %r0, 0f3F800000, 0f3F800000", 0x3F800000},
                 {"mul.f32 %r0, 0f00800000, 0f3F000000", 0x00400000},
                 {"mul.ftz.f32 %r0, 0f00800000, 0f3F000000", 0},
                 {"mul.f32 %r0, 0f7F800000, 0f00000000", 0x7FFFFFFF},
                 {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
                 {"div.rn.f32 %r0, 0f3F800000, 0f40400000", 0x3EAAAAAB},
                 {"div.rn.f64 %d0, 0d3FF0000000000000, 0d4008000000000000", 0x3FD5555555555555},
                 {"max.f32 %r0, 0f7FC00000, 0f3F800000", 0x3F800000},
                 {"max.NaN.f32 %r0, 0f7FC00000, 0f3F800000", 0x7FFFFFFF},
                 {"max.f32 %r0, 0f80000000, 0f00000000", 0},
                 {"min.f32 %r0, 0f00000000, 0f80000000", 0x80000000},
                 {"copysign.f32 %r0, 0f80000000, 0f40000000", 0xC0000000},
                 {"ex2.approx.ftz.f32 %r0, 0f40400000", 0x41000000},
                 {"ex2.approx.ftz.f32 %r0, 0fC3000000", 0},
                 {"lg2.approx.f32 %r0, 0f41000000", 0x40400000},
                 {"rsqrt.approx.f32 %r0, 0f40800000", 0x3F000000},
                 {"tanh.approx.f32 %r0, 0fFF800000", 0xBF800000},
                 {"add.rn.f16x2 %r0, 0x3C004000, 0x3C004000", 0x40004400},
                 {"fma.rn.relu.bf16x2 %r0, 0xBF804000, 0x40004000, 0", 0x00004080}});
}

TEST_F(Instructions, PairsOfHalvesKeepSubnormals) {
  // 0x7E80 is 2^126, and the least bf16 is 2^-133. 0x7800 is 2^15, and the least f16 is 2^-24.
  expectResults({{"mul.rn.bf16x2 %r0, 0x807F0001, 0x7E807E80", 0xBF7E3C00},
                 {"fma.rn.bf16x2 %r0, 0x00400001, 0x7E807E80, 0x3F803F80", 0x3FC03F81},
                 {"add.rn.bf16x2 %r0, 0x007F0001, 0x00010002", 0x00800003},
                 {"sub.rn.bf16x2 %r0, 0x00800001, 0x00010002", 0x007F8001},
                 {"mul.rn.f16x2 %r0, 0x83FF0001, 0x78007800", 0xBFFE1800},
                 {"fma.rn.f16x2 %r0, 0x02000001, 0x78007800, 0x3C003C00", 0x40003C02},
                 {"add.rn.f16x2 %r0, 0x03FF0001, 0x00010002", 0x04000003},
                 {"sub.rn.f16x2 %r0, 0x04000001, 0x00010002", 0x03FF8001}});
}

TEST_F(Instructions, Conversions) {
  expectResults({{"cvt.s64.s32 %d0, -2", 0xFFFFFFFFFFFFFFFE},
                 {"cvt.s32.s8 %r0, 0x180", 0xFFFFFF80},
                 {"cvt.sat.u8.s32 %h0, 300", 255},
                 {"cvt.sat.s8.s32 %h0, -300", 0xFF80},
                 {"cvt.rn.f32.s32 %r0, 16777219", 0x4B800002},
                 {"cvt.rm.f32.s32 %r0, -16777217", 0xCB800001},
                 {"cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5F000001},
                 {"cvt.rzi.s32.f32 %r0, 0fC02CCCCD", 0xFFFFFFFE},
                 {"cvt.rni.s32.f32 %r0, 0f40200000", 2},
                 {"cvt.rzi.s32.f32 %r0, 0f7F800000", 0x7FFFFFFF},
                 {"cvt.rzi.s32.f32 %r0, 0f7FC00000", 0},
                 {"cvt.rzi.u32.f32 %r0, 0fBF800000", 0},
                 {"cvt.rmi.f32.f32 %r0, 0fBF000000", 0xBF800000},
                 {"cvt.rpi.f32.f32 %r0, 0fBF000000", 0x80000000},
                 {"cvt.rpi.f32.f32 %r0, 0f00000001", 0x3F800000},
                 {"cvt.rni.f32.f32 %r0, 0f40200000", 0x40000000},
                 {"cvt.rni.f32.f32 %r0, 0f40600000", 0x40800000},
                 {"cvt.rn.f32.u32 %r0, -1", 0x4F800000},
                 {"cvt.rn.f32.u32 %r0, 0x80000080", 0x4F000000},
                 {"cvt.rn.f32.u32 %r0, 0x80000081", 0x4F000001},
                 {"cvt.rn.bf16.f32 %h0, 0f3F808000", 0x3F80},
                 {"cvt.rn.bf16.f32 %h0, 0f3F818000", 0x3F82},
                 {"cvt.rn.bf16x2.f32 %r0, 0f3F800000, 0f40000000", 0x3F804000},
                 {"cvt.rn.f16.f32 %h0, 0f477FF000", 0x7C00},
                 {"cvt.rz.f16.f32 %h0, 0f7F000000", 0x7BFF},
                 {"cvt.rn.satfinite.f16.f32 %h0, 0fFF800000", 0xFBFF},
                 {"cvt.rn.f16.f32 %h0, 0f33C00000", 2},
                 {"cvt.rn.f16.f32 %h0, 0fFFC00000", 0x7FFF},
                 {"cvt.f32.f16 %r0, 0x8001", 0xB3800000},
                 {"cvt.rna.tf32.f32 %r0, 0f3F801000", 0x3F802000}});
}

TEST_F(Instructions, EightBitFloats) {
  expectResults({{"cvt.rn.satfinite.e4m3x2.f32 %h0, 0f3F800000, 0fC0400000", 0x38C4},
                 {"cvt.rn.satfinite.e4m3x2.f32 %h0, 0f7F800000, 0fC3F00000", 0x7EFE},
                 {"cvt.rn.satfinite.e4m3x2.f32 %h0, 0fFFC00000, 0f80000000", 0x7F80},
                 {"cvt.rn.satfinite.e4m3x2.f32 %h0, 0f3F880000, 0f3F980000", 0x383A},
                 {"cvt.rn.satfinite.e4m3x2.f32 %h0, 0f3A800000, 0f3A800001", 0x0001},
                 {"cvt.rn.satfinite.relu.e4m3x2.f32 %h0, 0fBF800000, 0f3F800000", 0x0038},
                 {"cvt.rn.satfinite.e5m2x2.f32 %h0, 0fFF800000, 0f7FC00000", 0xFB7F},
                 {"cvt.rn.satfinite.e4m3x2.f16x2 %h0, 0x3C007BFF", 0x387E},
                 {"cvt.rn.satfinite.e5m2x2.f16x2 %h0, 0x3C800180", 0x3C02},
                 {"cvt.rn.f16x2.e4m3x2 %r0, 0x7E81", 0x5F009800},
                 {"cvt.rn.f16x2.e4m3x2 %r0, 0xFF78", 0x7FFF5C00},
                 {"cvt.rn.f16x2.e5m2x2 %r0, 0xFC01", 0xFC000100}});
  EXPECT_TRUE(mentions(run("cvt.rn.e4m3x2.f32 %h0, 0, 0;"), {"needs .rn and .satfinite"}));
  EXPECT_TRUE(mentions(run("cvt.rn.bf16x2.e4m3x2 %r0, 0;"), {"unknown instruction"}));
}

TEST_F(Instructions, BlackwellsConversionsAndArithmetic) {
  std::initializer_list<Case> cases = {
      {"cvt.rn.satfinite.e2m1x2.f32 %h0, 0f40200000, 0fC1000000", 0x4F},
      {"cvt.rn.satfinite.e2m1x2.f32 %h0, 0fFFC00000, 0f3F400000", 0x72},
      {"cvt.rn.f16x2.e2m1x2 %r0, 0x79", 0x4600B800},
      {"cvt.rn.satfinite.e2m3x2.f32 %h0, 0f41000000, 0fBE000000", 0x1F21},
      {"cvt.rn.f16x2.e3m2x2 %r0, 0x1F01", 0x4F002C00},
      {"cvt.rz.ue8m0x2.f32 %h0, 0f40400000, 0", 0x8000},
      {"cvt.rp.ue8m0x2.f32 %h0, 0f40400000, 0f7F000001", 0x81FF},
      {"cvt.rp.satfinite.ue8m0x2.f32 %h0, 0f7F800000, 0f7FC00000", 0xFEFF},
      {"cvt.rp.ue8m0x2.f32 %h0, 0f00400000, 0f00400001", 0x0001},
      {"cvt.rz.ue8m0x2.bf16x2 %h0, 0x3F803F7F", 0x7F7E},
      {"cvt.rn.bf16x2.ue8m0x2 %r0, 0x8000", 0x40000040},
      {"add.rn.f32x2 %d0, 0x3F80000040000000, 0x3F8000003F800000", 0x4000000040400000},
      {"fma.rn.f32x2 %d0, 0x4000000040400000, 0x4000000040400000, 0x3F80000000000000",
       0x40A0000041100000},
      {"add.rm.f32x2 %d0, 0x4B400000CB400000, 0x3F4000003E800000", 0x4B400000CB400000},
      {"max.f32 %r0, 0f3F800000, 0f7FC00000, 0f40000000", 0x40000000},
      {"max.NaN.f32 %r0, 0f3F800000, 0f40000000, 0f7FC00000", 0x7FFFFFFF},
      {"min.abs.f32 %r0, 0fC0400000, 0f40000000, 0fBF800000", 0x3F800000},
      {"add.rn.f32.bf16 %r0, 0x4000, 0f3F800000", 0x40400000},
      {"fma.rn.f32.f16 %r0, 0x4000, 0x4000, 0f3F800000", 0x40A00000}};
  for (const Case &each : cases) {
    std::string code = each.code;
    EXPECT_TRUE(mentions(run(code + ";"), {code.substr(0, code.find(' ')),
                                           "needs sm_100a or sm_103a, but the target is sm_90a"}));
  }
  target = "sm_100a";
  expectResults(cases);
}

TEST_F(Instructions, BlackwellMovesEightWordsAtOnce) {
  target = "sm_100a";
  std::iota(out.begin(), out.begin() + 8, 1);
  ASSERT_EQ(run("ld.global.v8.b32 " + registers(0, 8) + ", [%out];" +
                "st.global.v8.b32 [%out+32], " + registers(0, 8) + ";"),
            "");
  EXPECT_TRUE(std::equal(&out[0], &out[8], &out[8]));
  EXPECT_TRUE(mentions(run("ld.global.v8.b32 " + registers(0, 8) + ", [%out+16];"),
                       {"misaligned", "a multiple of 32"}));
}

TEST_F(Instructions, ShufflesAndVotes) {
  expectPerThread("shfl.sync.bfly.b32 %r0, %t, 5, 31, -1;", [](int t) { return t ^ 5; });
  expectPerThread("shfl.sync.idx.b32 %r0, %t, 2, 0x1C1F, -1;", [](int t) { return t / 4 * 4 + 2; });
  expectPerThread("shfl.sync.up.b32 %r0, %t, 3, 0, -1;", [](int t) { return t < 3 ? t : t - 3; });
  expectPerThread("shfl.sync.down.b32 %r1|%p0, %t, 3, 31, -1; selp.b32 %r0, %r1, 99, %p0;",
                  [](int t) { return t < 29 ? t + 3 : 99; });
  expectPerThread("vote.sync.ballot.b32 %r0, !%first, -1;", [](int) { return ~1; });
  expectPerThread("vote.sync.any.pred %p0, %first, -1; vote.sync.all.pred %p1, %first, -1;"
                  "selp.b32 %r1, 1, 0, %p0; selp.b32 %r0, 2, %r1, %p1;",
                  [](int) { return 1; });
  expectPerThread("elect.sync _|%p0, -1; selp.b32 %r0, 1, 0, %p0;", [](int t) { return t == 0; });
}

TEST_F(Instructions, WarpReductions) {
  expectPerThread("redux.sync.add.u32 %r0, %t, -1;", [](int) { return 496; });
  expectPerThread("sub.s32 %r1, %t, 5; redux.sync.min.s32 %r0, %r1, -1;", [](int) { return -5; });
  expectPerThread("sub.s32 %r1, %t, 5; redux.sync.min.u32 %r0, %r1, -1;", [](int) { return 0; });
  expectPerThread("redux.sync.or.b32 %r0, %t, -1;", [](int) { return 31; });
  expectPerThread("setp.lt.u32 %p0, %t, 8; selp.b32 %r1, 0xFF, 0xFFFFFF00, %p0;"
                  "redux.sync.max.u32 %r0, %t, %r1;",
                  [](int t) { return t < 8 ? 7 : 31; });
}

TEST_F(Instructions, LanesMeetAfterALoopOfTheirOwnLength) {
  expectPerThread(R"(
    mov.b32 %r1, 0; mov.b32 %r2, 0;
    loop: add.s32 %r2, %r2, %r1; add.s32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %t; @%p0 bra loop;
    activemask.b32 %r3; add.s32 %r0, %r2, %r3;)",
                  [](int t) { return t * (t + 1) / 2 - 1; });
}

TEST_F(Instructions, LanesMeetAfterABlockPlacedOutOfLine) {
  expectPerThread(R"(
    @%first bra aside;
    back: activemask.b32 %r0; bra.uni end;
    aside: add.s32 %r1, %t, 1; bra.uni back;
    end:)",
                  [](int) { return -1; });
}

TEST_F(Instructions, OneLaneCanWaitForAnotherPastTheirMeetingPoint) {
  expectPerThread(R"(
    @%first mbarrier.init.shared.b64 [%bar], 31;
    bar.warp.sync -1;
    @!%first bra others; WAIT(%bar, 0)
    others: @!%first mbarrier.arrive.shared.b64 _, [%bar];
    mov.b32 %r0, 7;)",
                  [](int) { return 7; });
}

TEST_F(Instructions, IndexedBranches) {
  expectPerThread(R"(
    rem.u32 %r1, %t, 3;
    table: .branchtargets a, b, a;
    brx.idx %r1, table;
    a: mov.b32 %r0, 10; bra end;
    b: mov.b32 %r0, 20;
    end:)",
                  [](int t) { return t % 3 == 1 ? 20 : 10; });
}

TEST_F(Instructions, ScopesHaveTheirOwnNames) {
  expectPerThread(R"(
    mov.b32 %r0, 1;
    { .reg .b32 %r0; mov.b32 %r0, 2; bra skip; trap; skip: }
    { bra skip; trap; skip: add.s32 %r0, %r0, 4; })",
                  [](int) { return 5; });
}

TEST_F(Instructions, LoadsAndStoresInEverySpace) {
  expectPerThread(R"(
    mad.lo.s32 %r1, %t, 16, %s;
    st.shared.v4.b32 [%r1], {1, %t, -2, 4};
    cvt.u64.u32 %d1, %r1; cvta.shared.u64 %d1, %d1;
    ld.v2.b32 {%r2, %r3}, [%d1]; ld.shared.s8 %r4, [%r1+8];
    mad.lo.s32 %r0, %r3, %r4, %r2;)",
                  [](int t) { return 1 - 2 * t; });
  expectPerThread(R"(
    .local .align 8 .b8 depot[16];
    mov.b64 %d1, depot; st.local.b32 [%d1+4], %t;
    cvta.local.u64 %d2, %d1; ld.b32 %r0, [%d2+4];)",
                  [](int t) { return t; });
  declarations = ".global .align 4 .u32 table[3] = {5, 6, 7};";
  expectPerThread("ld.global.nc.b32 %r0, [table+8];", [](int) { return 7; });
}

TEST_F(Instructions, AtomicsCountEveryThreadOfEveryCta) {
  launch.ctas = 50;
  step.threads = 70;
  ASSERT_EQ(run("atom.relaxed.gpu.global.add.u32 %r0, [%out], 1; red.global.max.u32 [%out+4], %r0;"
                "red.global.add.f32 [%out+8], 0f3F800000;"),
            "");
  EXPECT_EQ(out[0], 3500U);
  EXPECT_EQ(out[1], 3499U);
  EXPECT_EQ(std::bit_cast<float>(out[2]), 3500);
}

TEST_F(Instructions, AtomicsFollowTheirTypes) {
  struct Update {
    std::string form;
    uint64_t old, operand, expected;
  };
  constexpr uint64_t top = uint64_t(1) << 63;
  step.threads = 1;
  for (const auto &[form, old, operand, expected] : std::initializer_list<Update>{
           {"add.s32", 0x7FFFFFFF, 1, 0x80000000},
           {"add.u32", 0xFFFFFFFF, 2, 1},
           {"add.u64", 0xFFFFFFFF, 2, 0x100000001},
           {"max.s32", 0xFFFFFFFF, 1, 1},
           {"max.u32", 1, 0xFFFFFFFF, 0xFFFFFFFF},
           {"min.s32", 1, 0xFFFFFFFF, 0xFFFFFFFF},
           {"min.u32", 0xFFFFFFFF, 1, 1},
           {"max.s64", top, 1, 1},
           {"max.u64", 1, top, top},
           {"min.s64", 1, top, top},
           {"min.u64", top, 1, 1},
           {"add.f32", 0x3F800000, 0x40000000, 0x40400000},
           {"add.f32", 0x00800000, 1, 0x00800000},             // Subnormal operands are flushed,
           {"add.f32", 0x80800001, 0x00800000, 0x80000000}}) { // and so are results.
    bool wide = form.ends_with("64");
    std::string value = wide ? "%d1" : "%r1", bits = wide ? "b64 " : "b32 ";
    std::string code = "mov." + bits + value + ", " + std::to_string(operand) + ";" +
                       "red.global." + form + " [%out], " + value + ";" + "atom.global." + form +
                       " " + value + ", [%out+8], " + value + ";" + "st.global." + bits +
                       "[%out+16], " + value + ";";
    std::array<uint64_t, 3> words{old, old, 0};
    std::memcpy(out.data(), words.data(), sizeof words);
    ASSERT_EQ(run(code), "") << code;
    std::memcpy(words.data(), out.data(), sizeof words);
    EXPECT_EQ(words, (std::array{expected, expected, old})) << code;
  }
  EXPECT_TRUE(mentions(run("red.global.add.s64 [%out], 1;"), {"add as .u64"}));
  expectResults({{"st.shared.b32 [%s], 1; red.shared.add.f32 [%s], 0f00000002;"
                  "ld.shared.b32 %r0, [%s]",
                  3}});
}

TEST_F(Instructions, APrefetchMayNameAnyAddress) {
  EXPECT_EQ(run("prefetch.global.L2 [%out+40001];"), "");
}

TEST_F(Instructions, SharedMatrices) {
  // Element i of shared memory holds i, and lane t points to row t.
  std::string fill = R"(
    mad.lo.s32 %r9, %t, 16, %s; mad.lo.s32 %r1, %t, 0x80008, 0x10000;
    add.s32 %r2, %r1, 0x20002; add.s32 %r3, %r2, 0x20002; add.s32 %r4, %r3, 0x20002;
    st.shared.v4.b32 [%r9], {%r1, %r2, %r3, %r4};)";
  auto plain = [](int t) { return (64 + 2 * t) * 0x10001 + 0x10000; };
  auto transposed = [](int t) { return (64 + t % 4 * 16 + t / 4) * 0x10001 + 0x80000; };
  expectPerThread(fill + "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r1, %r0}, [%r9];", plain);
  expectPerThread(fill + "ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r1, %r0}, [%r9];",
                  transposed);
  expectPerThread(fill + "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r1, %r0}, [%r9];"
                         "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r0;",
                  transposed);
  expectPerThread(fill + R"(
    ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r1, %r2, %r3, %r4}, [%r9];
    stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%r9+512], {%r1, %r2, %r3, %r4};
    ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r1, %r0}, [%r9+512];)",
                  transposed);
}

} // namespace
} // namespace raddle::simulator::testing
