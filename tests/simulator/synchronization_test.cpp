// Barriers, races, deadlocks and the register pool.
#include "tests/simulator/harness.h"

namespace raddle::simulator::testing {
namespace {

class Synchronization : public KernelTest {
protected:
  Synchronization() { step.threads = 96; }
};

/// The producer hands the numbers 0 to 4 to two consumers, through one buffer.
const std::string channel = R"(
  @%first mbarrier.init.shared.b64 [%bar], 1;
  @%first mbarrier.init.shared.b64 [%bar+8], 2;
  bar.sync 0;
  elect.sync _|%p1, -1;
  and.b32 %r1, %t, 31; mad.lo.s32 %r1, %r1, 4, %s; mov.b32 %r2, 0; mov.b32 %r5, 0;
  setp.lt.u32 %p0, %t, 32;
  loop: and.b32 %r3, %r2, 1; @!%p0 bra consume;
    xor.b32 %r3, %r3, 1;
    .loc 1 10 1
    WAIT(%bar+8, %r3)
    st.shared.b32 [%r1], %r2; bar.warp.sync -1;
    @%p1 mbarrier.arrive.shared.b64 _, [%bar];
    bra next;
  consume:
    .loc 1 20 1
    WAIT(%bar, %r3)
    ld.shared.b32 %r4, [%r1]; bar.warp.sync 0xFFFFFFFF; add.s32 %r5, %r5, %r4;
    @%p1 mbarrier.arrive.release.cta.shared.b64 _, [%bar+8];
  next: add.s32 %r2, %r2, 1; setp.lt.u32 %p2, %r2, 5; @%p2 bra loop;
  st.global.b32 [%mine], %r5;
)";

TEST_F(Synchronization, AChannelCarriesItsValuesInOrder) {
  expectClean(channel);
  EXPECT_EQ(out[95], 10U);
}

TEST_F(Synchronization, AMissingWaitIsARace) {
  std::string once =
      replaced(replaced(channel, "%r2, 5;", "%r2, 1;"), "st.global.b32 [%mine], %r5;");
  expectFault(replaced(replaced(once, "WAIT(%bar, %r3)"), "WAIT(%bar+8, %r3)"),
              {"race", "buffer 'data'", "write by lane",
               "producer (block 0, warp 0) at test.tile:10", "read by lane",
               "consumer (block 0, warp", "test.tile:20"});
}

TEST_F(Synchronization, AnElectedLaneVouchesOnlyForAConvergedWarp) {
  expectFault(replaced(channel, "bar.warp.sync -1;"), {"race"});
  expectFault(replaced(channel, "bar.warp.sync 0xFFFFFFFF;"), {"race"});
}

TEST_F(Synchronization, ARelaxedArrivalNeedsAFence) {
  std::string arrive = "@%p1 mbarrier.arrive.shared.b64";
  std::string relaxed = "@%p1 mbarrier.arrive.relaxed.cta.shared.b64";
  expectFault(replaced(channel, arrive, relaxed), {"race"});
  expectClean(replaced(channel, arrive, "fence.acq_rel.cta;" + relaxed));
}

TEST_F(Synchronization, ADeadlockTellsWhoWaitsForWhat) {
  EXPECT_TRUE(mentions(run(replaced(channel, "[%bar+8], 2", "[%bar+8], 3")),
                       {"deadlock", "producer (block 0, warp 0) at test.tile:10:1",
                        "waits for barrier 'ready'[1], whose phase 0 lacks 1 of 3 arrivals",
                        "consumer (block 0, warps 1-2) at test.tile:20:1",
                        "barrier 'ready'[0], whose phase 1"}));
  expectFault("@%first exit; bar.sync 3, 128;", {"named barrier 3, where 96 of 128 threads"});
  expectFault("@%first bra other; bar.warp.sync -1; exit; other: bar.warp.sync -1;",
              {"deadlock", "its own lanes"});
}

TEST_F(Synchronization, PollingForeverIsADeadlock) {
  step.threads = 1;
  EXPECT_TRUE(mentions(run(R"(
    mbarrier.init.shared.b64 [%bar], 2; mbarrier.arrive.shared.b64 %d0, [%bar];
    poll: mbarrier.test_wait.shared.b64 %p0, [%bar], %d0; @!%p0 bra poll;)"),
                       {"deadlock", "lacks 1 of 2"}));
}

TEST_F(Synchronization, BarriersMustBeInitializedFirst) {
  expectFault("WAIT(%bar, 1)", {"barrier 'ready'[0] is used while it isn't initialized"});
  expectFault("@%first mbarrier.init.shared.b64 [%bar], 96; mbarrier.arrive.shared.b64 _, [%bar];",
              {"initializ", "barrier 'ready'[0]"});
  expectFault("@%first mbarrier.init.shared.b64 [%bar], 1;"
              "@%first mbarrier.arrive.shared.b64 _, [%bar], 2;",
              {"too many arrivals"});
}

TEST_F(Synchronization, LanesOfOneWarpCanRace) {
  std::string code = R"(
    mad.lo.s32 %r1, %t, 2, %s; st.shared.b16 [%r1], %t; bar.warp.sync -1;
    xor.b32 %r1, %r1, 2; ld.shared.b16 %h0, [%r1];)";
  expectClean(code);
  expectFault(replaced(code, "bar.warp.sync -1;"), {"race"});
}

TEST_F(Synchronization, NamedBarriersOrderOnlyThoseWhoWait) {
  std::string code = R"(
    shr.u32 %r0, %t, 5; setp.eq.u32 %p0, %r0, 0; setp.eq.u32 %p1, %r0, 1; mov.b32 %r1, 5;
    @%first st.shared.b32 [%s], 7;
    @%p0 bar.arrive %r1, 64;
    @%p1 bar.sync %r1, 64;
    @%p1 ld.shared.b32 %r2, [%s];)";
  expectClean(code);
  expectFault(replaced(code, "@%p1 bar.sync", "@%p1 bar.arrive"), {"race"});
  expectFault(replaced(code, "bar.sync %r1, 64", "bar.sync %r1, 96"), {"barrier misuse"});
}

TEST_F(Synchronization, AlignedWaitsMustBeOneInstruction) {
  std::string code = "setp.lt.u32 %p0, %t, 32; @%p0 barrier.sync 0; @!%p0 barrier.cta.sync 0;";
  expectClean(code);
  for (const char *aligned : {"bar.sync", "barrier.sync.aligned"})
    expectFault(replaced(code, "barrier.sync", aligned),
                {"barrier misuse", "at different instructions", "producer", "consumer"});
}

TEST_F(Synchronization, ExitedWarpsDoNotHoldUpTheCta) {
  expectClean("setp.lt.u32 %p0, %t, 40; @!%p0 exit; bar.sync 0;");
}

/// Each CTA leaves its rank in the other's memory, and tells it so.
const std::string exchange = R"(
  @%first mbarrier.init.shared.b64 [%bar], 1;
  fence.mbarrier_init.release.cluster;
  barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;
  @!%first exit;
  mov.u32 %r0, %cluster_ctarank; xor.b32 %r1, %r0, 1;
  mapa.shared::cluster.u32 %r2, %s, %r1;
  st.shared::cluster.b32 [%r2], %r0;
  mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r2+16384];
  WAIT(%bar, 0) ld.shared.b32 %r3, [%s]; mad.wide.u32 %d0, %r0, 4, %out; st.global.b32 [%d0], %r3;
)";

TEST_F(Synchronization, CtasOfAClusterReachEachOther) {
  launch.ctas = step.clusterSize = 2;
  expectClean(exchange);
  EXPECT_EQ(out[0], 1U);
  EXPECT_EQ(out[1], 0U);
  expectFault(replaced(exchange, "fence.mbarrier_init.release.cluster;"),
              {"race", "initialization of barrier 'ready'[0]"});
  expectFault(exchange.substr(0, exchange.find("WAIT")), {"early exit", "can exit before"});
  expectFault(replaced(exchange, "%r0, 1;", "%r0, 2;"), {"out of bounds", "cluster of 2"});
}

TEST_F(Synchronization, ACtaMustHaveStartedBeforeAnotherReachesIt) {
  launch.ctas = step.clusterSize = 2;
  expectFault(replaced(exchange, "barrier.cluster.wait.aligned;"),
              {"race", "may not have started"});
}

TEST_F(Synchronization, ARelaxedBarrierMayOvertakeASignalToAnotherCta) {
  launch.ctas = step.clusterSize = 2;
  std::string code =
      exchange.substr(0, exchange.find("WAIT")) + "barrier.cluster.arrive; barrier.cluster.wait;";
  expectClean(code);
  expectFault(replaced(code, "arrive;", "arrive.relaxed;"), {"early exit", "can exit before"});
}

TEST_F(Synchronization, RegistersComeFromTheCtasOwnPool) {
  step.threads = 384;
  std::string code = R"(
    setp.lt.u32 %p0, %t, 128;
    @%p0 setmaxnreg.dec.sync.aligned.u32 24;
    @!%p0 setmaxnreg.inc.sync.aligned.u32 240;)";
  expectFault(code, {"register budget", ".reqntid"});
  directives = ".reqntid 384";
  expectClean(code);
  expectFault(replaced(code, "24;", "32;"), {"deadlock", "setmaxnreg needs 72 more"});
  expectFault(replaced(code, "24;", "20;"), {"register budget", "not 20"});
  expectFault(replaced(code, "240;", "160;"), {"can't raise 168 registers to 160"});
  expectFault("setp.lt.u32 %p0, %t, 32; @%p0 setmaxnreg.dec.sync.aligned.u32 24;",
              {"a warpgroup must execute setmaxnreg as one"});
}

TEST_F(Synchronization, ATryWaitMayOnlyPeek) {
  ASSERT_EQ(run(R"(
    @%first mbarrier.init.shared.b64 [%bar], 1; bar.sync 0;
    mbarrier.try_wait.parity.shared.b64 %p0, [%bar], 0; selp.b32 %r0, 1, 2, %p0; bar.sync 0;
    @%first mbarrier.arrive.shared.b64 _, [%bar];
    WAIT(%bar, 0) st.global.b32 [%mine], %r0;)"),
            "");
  EXPECT_EQ(out[0], 2U);
}

} // namespace
} // namespace raddle::simulator::testing
