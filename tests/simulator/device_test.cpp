// The simulator as a device: loading, launching, and refusing what the driver would.
#include "tests/simulator/harness.h"

#include <cstdlib>
#include <set>

namespace raddle::simulator::testing {
namespace {

using Device = KernelTest;

TEST_F(Device, NamesAnUnknownInstruction) {
  EXPECT_TRUE(mentions(run("frobnicate.b32 %r0, %r1;"), {"unknown instruction 'frobnicate.b32'"}));
  EXPECT_TRUE(mentions(run("add.cc.s32 %r0, 1, 2;"), {"unknown instruction 'add.cc.s32'", "line"}));
  EXPECT_TRUE(mentions(run("mov.b32 %r0, %r200;"), {"unknown register %r200"}));
  EXPECT_TRUE(mentions(run("add.s32 %r0, 1;"), {"'add.s32' doesn't take 2 operands"}));
  EXPECT_TRUE(mentions(run("bra nowhere;"), {"'nowhere', which isn't a label"}));
}

TEST_F(Device, RefusesEveryTruncationOfAModule) {
  std::string ptx = R"(.global .b8 text[2] = {1, 0}; .entry test() .reqntid 32, 1, 1 {
    .reg .b32 %r<2>; /* note */ .loc 1 2 3, function_name f, inlined_at 1 4 5
    l: .branchtargets m; m: ld.global.u8 %r0, [text+1]; mov.b64 {%r0, _}, 0x10; .pragma "x"; })";
  EXPECT_EQ(runModule(ptx), "");
  for (size_t size = 0; size < ptx.size(); ++size)
    EXPECT_NE(runModule(ptx.substr(0, size)), "") << size;
}

TEST_F(Device, RefusesALaunchThatTheEntryForbids) {
  directives = ".reqntid 64";
  EXPECT_TRUE(mentions(run(""), {"requires 64 threads, not 32"}));
  directives = ".explicitcluster .reqnctapercluster 2, 1, 1";
  EXPECT_TRUE(mentions(run(""), {"requires clusters of 2, not 1"}));
  step.clusterSize = 2;
  EXPECT_TRUE(mentions(run(""), {"1 blocks don't make whole clusters of 2"}));
  step.sharedBytes = 232449;
  EXPECT_TRUE(mentions(run(""), {"at most 232448 bytes"}));
}

TEST_F(Device, ChecksTheSizeOfEachParameter) {
  addValue(int32_t(0));
  EXPECT_TRUE(mentions(run(""), {"parameter 0 of 'test' has 128 bytes, not 4"}));
}

TEST_F(Device, RefusesMapsThatTheHardwareWould) {
  Matrix matrix(8, 64), ragged(8, 63);
  EXPECT_THROW(addMap(ragged, 8, 8, 0), runtime::Error);
  EXPECT_THROW(addMap(matrix, 257, 8, 0), runtime::Error);
  EXPECT_THROW(addMap(matrix, 8, 4, 0), runtime::Error);
  EXPECT_THROW(addMap(matrix, 8, 64, 64), runtime::Error);
}

TEST_F(Device, RunsEveryCtaAndReportsProgress) {
  launch.ctas = 40;
  step.clusterSize = 2;
  int64_t last = 0;
  launch.progress = [&](int64_t done, int64_t all) {
    EXPECT_TRUE(done >= last && done <= all);
    last = done;
  };
  ASSERT_EQ(run(R"(
    mov.u32 %r0, %ctaid.x; mov.u32 %r1, %clusterid.x; mov.u32 %r2, %cluster_ctarank;
    mad.lo.s32 %r3, %r1, 10, %r2; mad.wide.u32 %d0, %r0, 4, %out; st.global.b32 [%d0], %r3;)"),
            "");
  EXPECT_EQ(last, 1000);
  for (uint32_t cta = 0; cta < 40; ++cta)
    EXPECT_EQ(out[cta], cta / 2 * 10 + cta % 2);
}

TEST_F(Device, ProgressFollowsTheOutputOfACtaThatIsStillRunning) {
  // The kernel writes half of its output, and then runs until the callback stops it.
  struct Halfway {};
  out.resize(64);
  launch.progress = [&](int64_t done, int64_t all) {
    if (std::abs(2 * done - all) < all / 100)
      throw Halfway();
  };
  EXPECT_THROW(run("st.global.b32 [%mine], 7; spin: bra spin;"), Halfway);
}

TEST_F(Device, TheSeedFixesTheOrderOfWarps) {
  step.threads = 256;
  auto order = [&](uint64_t seed) {
    launch.seed = seed;
    out[256] = 0;
    EXPECT_EQ(run("atom.global.add.u32 %r0, [%out+1024], 1; st.global.b32 [%mine], %r0;"), "");
    return out;
  };
  EXPECT_EQ(order(1), order(1));
  EXPECT_EQ((std::set{order(1), order(2), order(3)}.size()), 3U);
}

TEST_F(Device, TakesItsMultiprocessorsFromTheEnvironment) {
  setenv("RADDLE_SIM_SMS", "7", 1);
  EXPECT_EQ(createDevice()->info.multiprocessors, 7);
  setenv("RADDLE_SIM_SMS", "0", 1);
  EXPECT_THROW(createDevice(), runtime::Error);
  unsetenv("RADDLE_SIM_SMS");
  EXPECT_EQ(createDevice()->info.multiprocessors, 4);
}

TEST_F(Device, ReportsAFailedAssertionAtItsLine) {
  declarations = R"(.extern .func __assertfail(.param .b64 message);
                    .global .b8 text[5] = {111, 111, 112, 115};
                    .file 2 "caf\303\251.tile")";
  EXPECT_TRUE(mentions(run(R"(
    .loc 2 7 3, function_name helper, inlined_at 1 20 5
    { .param .b64 param0; mov.b64 %d0, text; cvta.global.u64 %d0, %d0;
      st.param.b64 [param0], %d0; call.uni __assertfail, (param0); })"),
                       {"trap: oops", "café.tile:7:3, called from test.tile:20:5"}));
}

} // namespace
} // namespace raddle::simulator::testing
