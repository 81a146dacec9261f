// Happens-before in global memory within a launch: races, flags, tickets, copies and polling.
#include "tests/simulator/harness.h"
#include "tests/simulator/mutation.h"

#include <algorithm>
#include <fmt/core.h>

namespace raddle::simulator::testing {
namespace {

class GlobalOrder : public KernelTest {
protected:
  GlobalOrder() {
    step.threads = 64;
    launch.ctas = 2;
    seeds = 4;
  }

  /// Starts from zeros. %r0 is the CTA, %p1 whether that is 0, and %p2 whether the warp is.
  std::string run(std::string code) override {
    std::ranges::fill(out, 0);
    return KernelTest::run(
        "mov.u32 %r0, %ctaid.x; setp.eq.u32 %p1, %r0, 0; setp.lt.u32 %p2, %t, 32;" + code);
  }

  void expectAllCaught(const std::string &code, std::initializer_list<Mutation> mutations) {
    for (const Mutation &mutation : mutations)
      EXPECT_TRUE(mutation.isCaughtAtEverySite(code, [&](const std::string &mutant) {
        return run(mutant);
      })) << mutation.name;
  }

  /// Each CTA has one thread, and does one of these.
  std::string runPair(const std::string &first, const std::string &second) {
    step.threads = 1;
    return run(fmt::format("@!%p1 bra second; {} exit; second: {}", first, second));
  }
};

const char *const race = "race: .*tensor 'out'";

TEST_F(GlobalOrder, AReportNamesTheTensorAndBothAccesses) {
  expectFault(R"(
    .loc 1 10 1
    @%p1 st.global.b32 [%mine+8], 1;
    .loc 1 20 1
    @!%p1 ld.global.b8 %r1, [%out+13];)",
              {"race: nothing orders two accesses to byte 13 of tensor 'out'",
               "write by lane 1 of producer (block 0, warp 0) at test.tile:10:1", "read by ",
               "(block 1, warp", "test.tile:20:1"});
}

TEST_F(GlobalOrder, CtasRaceEvenIfTheyNeverRunTogether) {
  launch.ctas = 200;
  step.threads = 1;
  expectFault("setp.eq.or.u32 %p0, %r0, 199, %p1; @%p0 st.global.b32 [%out], 1;",
              {"race", "block 0,", "block 199,"});
}

TEST_F(GlobalOrder, AWriteRacesWithAnyOfManyReaders) {
  launch.ctas = 50;
  for (int32_t writer : {0, 25, 49})
    expectFault(fmt::format("ld.global.b32 %r1, [%mine]; bar.sync 0; setp.eq.u32 %p0, %r0, {};"
                            "@%p0 st.global.b32 [%mine], 1;",
                            writer),
                {"race"});
}

TEST_F(GlobalOrder, NeighbouringBytesDoNotRace) {
  expectClean("mad.lo.u32 %r1, %t, 2, %r0; mad.wide.u32 %d0, %r1, 1, %out;"
              "st.global.b8 [%d0], 1; ld.global.b8 %r2, [%d0];");
}

TEST_F(GlobalOrder, ThreadsOfACtaNeedABarrier) {
  launch.ctas = 1;
  for (auto [distance, barrier] : {std::pair(32, "bar.sync 0;"), {1, "bar.warp.sync -1;"}}) {
    std::string other =
        fmt::format("xor.b32 %r1, %t, {}; mad.wide.u32 %d0, %r1, 4, %out;", distance);
    std::string write = ".loc 1 5 1\n st.global.b32 [%mine], 1;\n .loc 1 6 1\n";
    for (std::string access : {"ld.global.b32 %r2, [%d0];", "st.global.b32 [%d0], 2;"}) {
      expectClean(fmt::format("{}{}{}{}", other, write, barrier, access));
      expectFault(fmt::format("{}{}{}", other, write, access), {"race"});
      expectFault(fmt::format("{}{}{}", other, access, write), {"race"});
    }
  }
}

TEST_F(GlobalOrder, AThreadSeesItsOwnStoresOfAnyWidth) {
  launch.ctas = 1;
  std::string code = R"(
    mad.wide.u32 %d0, %t, 16, %out; st.global.v4.b32 [%d0], {1, 2, 3, 4};
    ld.global.b16 %h0, [%d0+14]; red.global.add.u32 [%d0+4], 1; ld.global.b64 %d1, [%d0];)";
  expectClean(code);
  expectFault(replaced(code, "+14", "+16"), {"race"});
}

TEST_F(GlobalOrder, OneLaneMayNotOverwriteWhatAllHaveRead) {
  launch.ctas = 1;
  step.threads = 32;
  std::string code =
      "ld.global.b32 %r1, [%out]; bar.warp.sync -1; @%first st.global.b32 [%out], 1;";
  expectClean(code);
  expectFault(replaced(code, "bar.warp.sync -1;"), {"race"});
}

TEST_F(GlobalOrder, OneSourceStatementOfACtaMayStoreTwiceToAnElement) {
  std::string code = "@%p2 st.global.b32 [%out], %t;\n @!%p2 st.global.b32 [%out], %t;";
  expectFault(code, {"race", "block 0", "block 1"});
  launch.ctas = 1;
  expectClean(code);
  expectFault(replaced(code, "\n", "\n.loc 1 2 1\n"), {"race"});
}

TEST_F(GlobalOrder, StrongAccessesRaceOnlyOutsideTheirScope) {
  std::string add = "red.global.add.u32 [%out], 1;";
  for (const std::string &strong : {add, std::string("atom.sys.global.exch.b32 %r1, [%out], 1;"),
                                    std::string("ld.volatile.global.b32 %r1, [%out];"),
                                    std::string("st.relaxed.gpu.global.v2.b32 [%out], {1, 2};")})
    EXPECT_EQ(runPair(add, strong), "") << strong;
  for (std::string other :
       {"ld.global.b32 %r1, [%out];", "st.global.b32 [%out], 1;",
        "red.relaxed.cta.global.add.u32 [%out], 1;",
        "red.relaxed.cluster.global.add.u32 [%out], 1;", "ld.relaxed.gpu.global.b16 %h0, [%out];"})
    EXPECT_TRUE(mentions(runPair(add, other), {"race", "atomic update by"})) << other;
  step.clusterSize = 2;
  EXPECT_EQ(runPair(add, "red.relaxed.cluster.global.add.u32 [%out], 1;"), "");
  EXPECT_NE(runPair(add, "red.relaxed.cta.global.add.u32 [%out], 1;"), "");
}

TEST_F(GlobalOrder, CtasMayShareAByteByHalves) {
  std::string low = "red.global.and.b32 [%out], 0xFFFFFFF0; red.global.or.b32 [%out], 3;";
  EXPECT_EQ(runPair(low, "red.global.and.b32 [%out], 0xFFFFFF0F; red.global.or.b32 [%out], 0x50;"
                         "ld.global.b8 %r1, [%out]; st.global.b8 [%out+1], 7;"),
            "");
  EXPECT_EQ(out[0], 0x753U);
  EXPECT_TRUE(mentions(runPair(low, "st.global.b8 [%out], 7;"), {"race"}));
}

TEST_F(GlobalOrder, ANonCoherentLoadMayNotFollowAWrite) {
  std::string load = "ld.global.nc.b32 %r1, [%out];", store = "st.global.b32 [%out], 1;";
  EXPECT_EQ(runPair(load + store, ""), "");
  EXPECT_TRUE(mentions(runPair(store + load, ""), {"race: ld.global.nc"}));
}

/// The CTAs add their numbers to a tile in turn, as in a serial split-K sum.
const std::string semaphore = R"(
  @!%first bra admitted;
  poll: ld.acquire.gpu.global.b32 %r1, [%out]; setp.ne.u32 %p0, %r1, %r0; @%p0 bra poll;
  admitted: bar.sync 0;
  ld.global.b32 %r2, [%mine+1024]; add.u32 %r2, %r2, %r0; st.global.b32 [%mine+1024], %r2;
  bar.sync 0; add.u32 %r3, %r0, 1;
  @%first st.release.gpu.global.b32 [%out], %r3;
)";

const Mutation noBarrier = removal("NoBarrier", R"(bar\.sync)", race);
const Mutation narrowScope{"NarrowScope", R"(\.gpu)", ".cluster", race};

TEST_F(GlobalOrder, ASemaphoreOrdersCtas) {
  launch.ctas = 7;
  expectClean(semaphore);
  EXPECT_EQ(out[256 + 63], 21U);
  expectAllCaught(semaphore, {noBarrier,
                              narrowScope,
                              {"Relaxed", "acquire|release", "relaxed", race},
                              {"Weak", R"(\.(acquire|release)\.gpu)", "", race},
                              removal("NoRelease", R"(st\.release)", "deadlock")});
}

TEST_F(GlobalOrder, FencesMakeRelaxedFlagsOrder) {
  launch.ctas = 7;
  std::string code = replaced(semaphore, "ld.acquire.gpu", "ld.volatile");
  code = replaced(code, "bra poll;", "bra poll; fence.acquire.gpu;");
  code = replaced(code, "@%first st.release.gpu", "@%first fence.release.gpu; @%first st.volatile");
  expectClean(code);
  EXPECT_EQ(out[256], 21U);
  expectAllCaught(code, {noBarrier,
                         narrowScope,
                         removal("NoFence", "fence", race),
                         {"Weak", R"(\.volatile)", "", race},
                         {"ReleaseForAcquire", "acquire", "release", race},
                         {"AcquireForRelease", "release", "acquire", race}});
}

TEST_F(GlobalOrder, AScopeNeedOnlyHoldBothThreads) {
  launch.ctas = step.clusterSize = 4;
  std::string code = narrowScope.everywhere(semaphore);
  expectClean(code);
  expectAllCaught(code, {{"Block", R"(\.cluster)", ".cta", race}});
}

TEST_F(GlobalOrder, AFlagInGlobalMemoryOrdersSharedMemoryToo) {
  launch.ctas = 1;
  std::string code = R"(
    @%first st.shared.b32 [%s], 5; @%first st.release.cta.global.b32 [%out], 1; @%p2 exit;
    poll: ld.acquire.cta.global.b32 %r1, [%out]; setp.eq.u32 %p0, %r1, 0; @%p0 bra poll;
    ld.shared.b32 %r2, [%s];)";
  expectClean(code);
  expectFault(replaced(code, "acquire", "relaxed"), {"race", "buffer 'data'"});
}

/// All CTAs add to a tile. The last to take a ticket doubles it, and resets the counter.
const std::string ticket = R"(
  red.global.add.u32 [%mine+1024], 1;
  bar.sync 0;
  @!%first bra taken;
  membar.gl; atom.global.add.u32 %r1, [%out], 1; membar.gl; st.shared.b32 [%s], %r1;
  taken: barrier.sync 0;
  ld.shared.b32 %r1, [%s]; add.u32 %r1, %r1, 1; mov.u32 %r2, %nctaid.x;
  setp.ne.u32 %p0, %r1, %r2; @%p0 exit;
  ld.global.b32 %r3, [%mine+1024]; add.u32 %r3, %r3, %r3; st.global.b32 [%mine+1024], %r3;
  @%first st.global.b32 [%out], 0;
)";

TEST_F(GlobalOrder, TheLastTicketSeesEveryCta) {
  launch.ctas = 9;
  expectClean(ticket);
  EXPECT_EQ(out[0], 0U);
  EXPECT_EQ(out[256 + 63], 18U);
  expectAllCaught(ticket, {noBarrier,
                           removal("NoFence", "membar", race),
                           {"NarrowFence", R"(\.gl;)", ".cta;", race},
                           {"NarrowTicket", "atom", "atom.cta", race},
                           {"StoreForReduction", R"(red\.global\.add)", "st.global", race}});
}

TEST_F(GlobalOrder, ThousandsOfCtasCanTakeTickets) {
  launch.ctas = 3000;
  step.sharedBytes = 16;
  ASSERT_EQ(run(ticket), "");
  EXPECT_EQ(out[256], 6000U);
}

TEST_F(GlobalOrder, OnlyAtomicsAndItsOwnThreadContinueAReleaseSequence) {
  launch.ctas = 3;
  step.threads = 1;
  // CTA 0 sets the flag to 1, CTA 1 to 2, and CTA 2 then reads CTA 0's data.
  auto relayed = [](const std::string &first, const std::string &second) {
    return fmt::format(R"(
      @%p1 st.global.b32 [%out+64], 5; @%p1 st.release.gpu.global.b32 [%out], 1; {} @%p1 exit;
      poll: ld.relaxed.gpu.global.b32 %r1, [%out]; setp.lt.u32 %p0, %r1, %r0; @%p0 bra poll;
      setp.eq.u32 %p3, %r0, 1; {} @%p3 exit;
      fence.acq_rel.gpu; ld.global.b32 %r2, [%out+64];)",
                       first, second);
  };
  expectClean(relayed("", "@%p3 red.global.add.u32 [%out], 1;"));
  expectClean(relayed("@%p1 st.relaxed.gpu.global.b32 [%out], 2;", ""));
  // CTA 2 may also have seen the 1, and CTA 1 can't know. So here it waits for another flag.
  std::string store = "@%p3 st.relaxed.gpu.global.b32 [%out], 2;"
                      "@%p3 st.relaxed.gpu.global.b32 [%out+4], 2;";
  std::string late = replaced(relayed("", store), "poll: ld.relaxed.gpu.global.b32 %r1, [%out];",
                              "sub.u32 %r3, %r0, 1; mad.wide.u32 %d0, %r3, 4, %out;"
                              "poll: ld.relaxed.gpu.global.b32 %r1, [%d0];");
  expectFault(replaced(late, "fence.", "ld.relaxed.gpu.global.b32 %r1, [%out]; fence."),
              {"race", "byte 64"});
}

TEST_F(GlobalOrder, AReductionAcquiresNothing) {
  std::string writer = "st.global.b32 [%out+64], 5; red.release.gpu.global.add.u32 [%out], 1;"
                       "st.relaxed.gpu.global.b32 [%out+4], 1;";
  std::string reader = R"(
    poll: ld.relaxed.gpu.global.b32 %r1, [%out+4]; setp.eq.u32 %p0, %r1, 0; @%p0 bra poll;
    atom.global.add.u32 %r1, [%out], 1; fence.acq_rel.gpu; ld.global.b32 %r2, [%out+64];)";
  EXPECT_EQ(runPair(writer, reader), "");
  EXPECT_TRUE(
      mentions(runPair(writer, replaced(reader, "atom.global.add.u32 %r1,", "red.global.add.u32")),
               {"race", "byte 64"}));
}

/// Every CTA waits until all have arrived.
const std::string gridBarrier = R"(
  mov.u32 %r2, %nctaid.x; @%first red.release.gpu.global.add.u32 [%out], 1;
  .loc 1 30 1
  poll: ld.acquire.gpu.global.b32 %r1, [%out]; setp.ne.u32 %p0, %r1, %r2; @%p0 bra poll;
)";

TEST_F(GlobalOrder, OnlyResidentCtasCanWaitForEachOther) {
  launch.ctas = options.multiprocessors = 20;
  EXPECT_EQ(run(gridBarrier), "");
  options.multiprocessors = 2;
  EXPECT_TRUE(mentions(run(gridBarrier),
                       {"deadlock", "(block 0, warp 0) at test.tile:30", "(block 1, warp 1)",
                        "waits for a change of byte 0 of tensor 'out'",
                        "18 blocks can't start, since the device holds 2 at once"}));
}

TEST_F(GlobalOrder, EveryKindOfEndlessPollingIsADeadlock) {
  for (std::string body :
       {"atom.global.cas.b32 %r1, [%out], 1, 2;", "atom.global.exch.b32 %r1, [%out], 1;",
        "ld.volatile.global.b32 %r1, [%out]; ld.volatile.global.b32 %r1, [%out+4];",
        "xor.b32 %r0, %r0, 1; mad.wide.u32 %d0, %r0, 4, %out; ld.volatile.global.b32 %r1, [%d0];"})
    EXPECT_TRUE(mentions(runPair("poll: " + body + "bra poll;", ""), {"deadlock"})) << body;
}

TEST_F(GlobalOrder, OneWarpsPollingDoesNotStopAnotherThatLooksTwice) {
  launch.ctas = 1;
  expectClean(R"(
    @%p2 bra poll;
    mov.u32 %r2, 0;
    work: and.b32 %r3, %r2, 0xFFFF; setp.eq.u32 %p0, %r3, 0;
    @%p0 ld.acquire.gpu.global.b32 %r1, [%out+4];
    add.u32 %r2, %r2, 1; setp.le.u32 %p0, %r2, 0x10000; @%p0 bra work;
    st.release.gpu.global.b32 [%out], 1;
    poll: ld.acquire.gpu.global.b32 %r1, [%out]; setp.eq.u32 %p0, %r1, 0; @%p0 bra poll;)");
}

TEST_F(GlobalOrder, ALoopThatEndsIsNoDeadlock) {
  auto loop = [](int32_t times, const std::string &body) {
    return fmt::format("again: ld.volatile.global.b32 %r1, [%out]; {} add.u32 %r0, %r0, 1;"
                       "setp.lt.u32 %p0, %r0, {}; @%p0 bra again;",
                       body, times);
  };
  EXPECT_EQ(runPair(loop(1000, ""), ""), "");
  EXPECT_EQ(runPair(loop(30'000, "st.global.b32 [%out+4], %r0;"), ""), "");
}

class GlobalTma : public GlobalOrder {
protected:
  GlobalTma() {
    addMap(matrix, 1, 32, 0);
    address = std::to_string(reinterpret_cast<uintptr_t>(matrix.bytes.data()));
  }

  static std::string handOver(const std::string &first, const std::string &second) {
    return fmt::format(R"(
      @!%first exit; @!%p1 bra poll;
      {} st.release.gpu.global.b32 [%out], 1; exit;
      poll: ld.acquire.gpu.global.b32 %r1, [%out]; setp.eq.u32 %p0, %r1, 0; @%p0 bra poll; {})",
                       first, second);
  }

  std::string threadLoad() const { return "ld.global.b32 %r2, [" + address + "];"; }
  std::string threadStore() const { return "st.global.b32 [" + address + "], 1;"; }

  const std::string copyIn = R"(
    mbarrier.init.shared.b64 [%bar], 1; fence.mbarrier_init.release.cluster;
    mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 128;
    cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
      [%s], [%map0, {0, 0}], [%bar];
    WAIT(%bar, 0))";
  /// Only the first four columns of its box are in the matrix.
  const std::string copyOut = R"(
    st.shared.v4.b32 [%s], {0, 0, 0, 0}; fence.proxy.async.shared::cta;
    cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map0, {0, 0}], [%s];
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)";

  Matrix matrix{1, 4, runtime::ElementType::F32};
  std::string address;
};

TEST_F(GlobalTma, AStoreIsOverOnlyAtAWaitForItsWrites) {
  for (const std::string &access : {threadLoad(), threadStore(), copyIn, copyOut}) {
    std::string code = handOver(copyOut, access);
    expectClean(code);
    expectFault(replaced(code, "wait_group 0", "wait_group.read 0"),
                {"race", "tensor 'matrix'", "asynchronous write by producer (block 0"});
  }
}

TEST_F(GlobalTma, ALoadIsOverOnlyAtItsBarrier) {
  expectClean(handOver(copyIn, threadStore()));
  std::string early = replaced(copyIn, "WAIT", "st.release.gpu.global.b32 [%out], 1; WAIT");
  expectFault(replaced(handOver(early, threadStore()), "0) st.release", "0) st.relaxed"),
              {"race", "asynchronous read"});
}

TEST_F(GlobalTma, ACopyAfterAThreadsAccessNeedsAProxyFence) {
  for (const auto &[access, copy] :
       {std::pair(threadStore(), copyIn), {threadStore(), copyOut}, {threadLoad(), copyOut}}) {
    expectClean(handOver(access + "fence.proxy.async.global;", copy));
    expectClean(handOver(access, "fence.proxy.async;" + copy));
    for (const std::string &wrong : {handOver(access, "fence.proxy.async.shared::cta;" + copy),
                                     handOver("fence.proxy.async;" + access, copy)})
      expectFault(wrong, {"missing fence: no fence.proxy.async", "tensor 'matrix'"});
  }
}

TEST_F(GlobalTma, ReductionsRaceWithAllButAtomics) {
  std::string add = replaced(copyOut, "cp.async.bulk.tensor.2d.global.shared::cta",
                             "cp.reduce.async.bulk.tensor.2d.global.shared::cta.add");
  EXPECT_EQ(runPair(add, add), "");
  EXPECT_EQ(runPair(add, "red.global.add.f32 [" + address + "], 0f3F800000;"), "");
  for (const std::string &other : {threadLoad(), threadStore(), copyIn, copyOut})
    EXPECT_TRUE(mentions(runPair(add, other), {"race", "asynchronous update"}));
}

} // namespace
} // namespace raddle::simulator::testing
