// `cp.async`: what it copies, and what completes it.
#include "tests/simulator/harness.h"

#include <fmt/core.h>
#include <numeric>

namespace raddle::simulator::testing {
namespace {

/// A thread's 16 bytes are at %d1 in `out` and at %r1 in shared memory; its neighbour's at %r2.
const std::string places = R"(
  mad.wide.u32 %d1, %t, 16, %out; mad.lo.u32 %r1, %t, 16, %s; xor.b32 %r2, %r1, 16;
  @%first mbarrier.init.shared.b64 [%bar], 32; bar.sync 0;)";
const std::string copy = "cp.async.cg.shared.global [%r1], [%d1], 16;";
const std::string commit = "cp.async.commit_group;", waitAll = "cp.async.wait_all;";
const std::string arrive = "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%bar];";
const std::string arriveUncounted = "cp.async.mbarrier.arrive.shared.b64 [%bar];";
const std::string arrivePlainly = "mbarrier.arrive.shared.b64 _, [%bar];";
const std::string waitForPhase = "WAIT(%bar, 0)";
const std::string readOwn = "ld.shared.b32 %r3, [%r1];", readOther = "ld.shared.b32 %r3, [%r2];";
const std::string converge = "bar.warp.sync -1;", fence = "fence.proxy.async.shared::cta;";

class AsyncCopy : public KernelTest {
protected:
  AsyncCopy() { std::iota(out.begin(), out.end(), 0x11223300); }

  std::string run(std::string body) override { return KernelTest::run(places + body); }

  /// The code turns a thread's 16 bytes of ones into `read(thread)` of its source, and then zeros
  /// up to `bytes`.
  void expectCopied(const std::string &code, int32_t bytes, const std::function<int(int)> &read) {
    ASSERT_EQ(run("st.shared.v4.b32 [%r1], {-1, -1, -1, -1};" + code + waitAll +
                  "ld.shared.v2.b64 {%d2, %d3}, [%r1]; st.global.v2.b64 [%d1+512], {%d2, %d3};"),
              "");
    const auto *image = reinterpret_cast<const uint8_t *>(out.data());
    for (int32_t i = 0; i < 512; ++i) {
      uint8_t filler = i % 16 < bytes ? 0 : 0xFF;
      ASSERT_EQ(image[512 + i], i % 16 < read(i / 16) ? image[i] : filler) << i << " of " << code;
    }
  }
};

TEST_F(AsyncCopy, CopiesEachSize) {
  for (int32_t bytes : {4, 8, 16})
    expectCopied(fmt::format("cp.async.ca.shared::cta.global.L2::128B [%r1], [%d1], {};", bytes),
                 bytes, [=](int) { return bytes; });
  expectCopied("cp.async.cg.shared.global.L2::cache_hint [%r1], [%d1], 16, 0;", 16,
               [](int) { return 16; });
  EXPECT_TRUE(mentions(run(replaced(copy, "16", "8")), {"copies 16 bytes, not 8"}));
  EXPECT_TRUE(mentions(run("cp.async.ca.shared.global [%r1], [%d1], 2;"), {"4, 8 or 16"}));
}

TEST_F(AsyncCopy, FillsWhatItDoesNotReadWithZeros) {
  expectCopied("rem.u32 %r4, %t, 17;" + replaced(copy, "16", "16, %r4"), 16,
               [](int t) { return t % 17; });
  expectCopied(replaced(copy, "16", "16, %first"), 16, [](int t) { return t ? 16 : 0; });
  expectCopied(replaced(copy, "16", "16, !%first"), 16, [](int t) { return t ? 0 : 16; });
  expectCopied("cvt.u64.u32 %d4, %t; cp.async.ca.shared.global [%r1], [%d4], 8, 0;", 8,
               [](int) { return 0; });
  expectFault(replaced(copy, "16", "16, 17"), {"invalid operation", "can't read 17"});
}

TEST_F(AsyncCopy, StaysAlignedAndInBounds) {
  expectFault(replaced(copy, "%r1", "%r1+8"), {"misaligned", "buffer 'data'"});
  expectFault(replaced(copy, "%d1", "%d1+8"), {"misaligned", "multiple of 16"});
  expectFault(replaced(copy, "%r1", "%r1+32768"), {"out of bounds", "shared address"});
  out.resize(127);
  expectFault(copy, {"out of bounds: a load of 16 bytes at byte 496 of tensor 'out'"});
  expectClean(replaced(copy, "16", "16, 12") + waitAll);
}

TEST_F(AsyncCopy, AWaitCompletesItsThreadsOlderGroups) {
  std::string two = copy + commit + replaced(copy, "%r1", "%r1+512") + commit;
  expectClean(two + "cp.async.wait_group 1;" + readOwn + waitAll);
  expectClean(copy + commit + commit + "cp.async.wait_group 1;" + readOwn);
  for (const std::string &start :
       {copy, copy + "bar.sync 0;", copy + "cp.async.wait_group 0;", two + "cp.async.wait_group 2;",
        copy + "@%first " + waitAll + converge})
    expectFault(start + readOwn, {"race", "asynchronous write by lane", "read by lane"});
  expectFault(two + "cp.async.wait_group 1; ld.shared.b32 %r3, [%r1+512];", {"race"});
}

TEST_F(AsyncCopy, AnotherLaneNeedsABarrierAfterTheWait) {
  expectClean(copy + waitAll + converge + readOther);
  expectFault(copy + waitAll + readOther, {"race"});
  expectFault(copy + converge + waitAll + readOther, {"race"});
}

TEST_F(AsyncCopy, ItsTargetIsNotToBeUsedMeanwhile) {
  expectFault(copy + "st.shared.b32 [%r1], 0;", {"race"});
  expectFault(copy + copy, {"race"});
  expectClean(readOwn + copy + waitAll + copy + waitAll);
  expectFault(readOther + copy, {"race"});
  expectClean(readOther + converge + copy + waitAll);
}

TEST_F(AsyncCopy, NorItsSourceToBeChanged) {
  std::string store = "st.global.b32 [%d1], 0;";
  expectClean(store + copy + waitAll + store);
  expectFault(copy + converge + store, {"race", "tensor 'out'", "asynchronous read"});
  expectFault("st.global.b32 [%d1+16], 0;" + copy, {"race", "tensor 'out'"});
  launch.ctas = 2;
  expectClean(copy + waitAll);
  expectFault(copy + waitAll + "mov.u32 %r4, %ctaid.x; setp.eq.u32 %p0, %r4, 1; @%p0 " + store,
              {"race", "tensor 'out'"});
}

TEST_F(AsyncCopy, AnArrivalCompletesTheCopiesBeforeIt) {
  expectClean(copy + arrive + waitForPhase + readOther);
  expectClean(copy + arriveUncounted + arrivePlainly + waitForPhase + readOther);
  expectFault(copy + arriveUncounted + waitForPhase, {"deadlock", "lacks 32 of 32"});
  expectFault(copy + arrivePlainly + waitForPhase + readOther, {"race"});
  expectFault(arrive + copy + waitForPhase + readOther, {"race"});
  expectFault(copy + "@%first " + arriveUncounted + arrivePlainly + waitForPhase + readOther,
              {"race"});
}

TEST_F(AsyncCopy, ItsArrivalPublishesNoOrdinaryStore) {
  std::string store = "st.shared.b32 [%r1], 0;";
  expectFault(store + arrive + waitForPhase + readOther, {"race"});
  expectClean(store + arriveUncounted + arrivePlainly + waitForPhase + readOther);
}

TEST_F(AsyncCopy, ARelaxedArrivalDoesNotPassItOn) {
  step.threads = 64;
  std::string code = "setp.lt.u32 %p1, %t, 32; @!%p1 bra reader;" + copy + waitAll + converge +
                     fence + arrivePlainly + "ret; reader:" + waitForPhase +
                     "ld.shared.b32 %r3, [%s];";
  expectClean(code);
  expectFault(replaced(code, "arrive.", "arrive.relaxed.cta."), {"race"});
}

TEST_F(AsyncCopy, ItsCtaMustOutliveIt) {
  expectFault(copy, {"early exit", "buffer 'data'"});
  expectFault(arrive, {"early exit"});
}

TEST_F(AsyncCopy, TheWriterMayFenceAfterItsWait) {
  Matrix matrix(4, 32, runtime::ElementType::F32);
  addMap(matrix, 4, 32, 0);
  std::string store = converge + R"(
    @%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map0, {0, 0}], [%s];
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)";
  expectClean(copy + waitAll + fence + store);
  EXPECT_EQ(std::bit_cast<uint32_t>(matrix.get(3, 31)), out[127]);
  expectFault(copy + waitAll + store, {"missing fence"});
  expectFault(copy + fence + waitAll + store, {"missing fence"});
}

/// One warpgroup fills a slot six times, by `cp.async` and by TMA in turn, and another multiplies
/// it. The parameter is the target.
class CopyPipeline : public KernelTest, public ::testing::WithParamInterface<std::string> {
protected:
  CopyPipeline() {
    target = GetParam();
    step.threads = 256;
    addMap(matrix, 16, 32, 0);
  }

  const std::string waitForEmpty = "WAIT(%bar+8, %r6)";
  const std::string producer = "producer: xor.b32 %r6, %r5, 1;" + waitForEmpty + R"(
    setp.eq.u32 %p1, %r5, 0; setp.ne.and.u32 %p2, %r5, 0, %first;
    @%p1 cp.async.cg.shared.global [%r1], [%d1], 16;
    @%p2 mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%bar], 2048;
    @%p2 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
      [%s], [%map0, {0, 0}], [%bar];)" +
                               arrive + next("producer") + "ret;";

  static std::string next(const std::string &label) {
    return "add.u32 %r4, %r4, 1; and.b32 %r5, %r4, 1; setp.lt.u32 %p0, %r4, 6; @%p0 bra " + label +
           ";";
  }

  std::string consumer() const {
    constexpr uint64_t slot = 1024 / 16 | 8 << 16 | uint64_t(16) << 32;
    std::string start = "consumer: WAIT(%bar, %r5)" + fence;
    if (target == "sm_90a")
      return start + fmt::format(R"(
        wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 {0}, {1}, {1}, 0, 1, 1, 0, 0;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
        mbarrier.arrive.relaxed.cta.shared.b64 _, [%bar+8]; {2})",
                                 registers(20, 4), slot, next("consumer"));
    return fmt::format(R"(
      setp.ge.u32 %p3, %t, 160; @%p3 ret;
      tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%bar+16], 32;
      bar.warp.sync -1; ld.shared.b32 %r7, [%bar+16]; elect.sync _|%p3, -1; @!%p3 bra done;
      {0} tcgen05.mma.cta_group::1.kind::f16 [%r7], {1}, {1}, {2}, 0;
      tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%bar+8]; {3}
      WAIT(%bar+8, 1)
      done: tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r7, 32;)",
                       start, slot | uint64_t(1) << 46,
                       4 << 24 | 1 << 17 | 1 << 10 | 1 << 7 | 1 << 4, next("consumer"));
  }

  std::string code() const {
    return fmt::format(R"(
      @%first mbarrier.init.shared.b64 [%bar], 128; @%first mbarrier.init.shared.b64 [%bar+8], {};
      fence.mbarrier_init.release.cluster; bar.sync 0;
      mad.wide.u32 %d1, %t, 16, %out; mad.lo.u32 %r1, %t, 16, %s; mov.u32 %r4, 0; mov.u32 %r5, 0;
      setp.ge.u32 %p0, %t, 128; @%p0 bra multiply; {} multiply: {})",
                       target == "sm_90a" ? 128 : 1, producer, consumer());
  }

  Matrix matrix{16, 32, runtime::ElementType::F32};
};

TEST_P(CopyPipeline, RunsClean) {
  expectClean(code());
  expectClean(replaced(code(), arrive, arriveUncounted + arrivePlainly));
}

TEST_P(CopyPipeline, NeedsTheCopiesOwnArrival) {
  expectFault(replaced(code(), arrive), {"deadlock"});
  expectFault(replaced(code(), arrive, arrivePlainly), {"race", "cp.async.cg"});
}

TEST_P(CopyPipeline, NeedsAFenceAfterTheCopiesEnd) {
  std::string unfenced = replaced(code(), fence);
  expectFault(unfenced, {"missing fence", "cp.async.cg", "mma"});
  expectFault(replaced(unfenced, arrive, fence + arrive), {"missing fence"});
}

TEST_P(CopyPipeline, MustNotRefillASlotEarly) {
  // It waits for the slot to be full, as if that were enough, before each `cp.async`.
  std::string early = "setp.eq.u32 %p1, %r5, 0; selp.b32 %r8, 0, 8, %p1; add.u32 %r8, %r8, %bar;"
                      "WAIT(%r8, %r6)";
  expectFault(replaced(code(), waitForEmpty, early), {"race", "cp.async.cg"});
}

INSTANTIATE_TEST_SUITE_P(Targets, CopyPipeline, ::testing::Values("sm_90a", "sm_100a"));

} // namespace
} // namespace raddle::simulator::testing
