// Breaks the PTX of GEMM and attention in each way that a compiler could, and expects an alarm.
#include "tests/simulator/mutation.h"
#include "tests/simulator/workload.h"

#include <regex>

namespace raddle::simulator::testing {
namespace {

/// One cluster, so that each CTA gets two work items and every ring wraps around.
constexpr Options oneCluster{.multiprocessors = 2};

Workload &gemm() {
  static Workload workload = Workload::gemm(512, 256, 384);
  return workload;
}

Workload &attention() {
  static Workload workload = Workload::attention(512, 400, /*clusterSize=*/2);
  return workload;
}

std::vector<Workload *> workloadsOf(const Mutation &mutation) {
  return mutation.kernel ? std::vector{&attention()} : std::vector{&gemm(), &attention()};
}

TEST(Unmutated, KernelsAreCorrectAndRaiseNoAlarm) {
  for (Workload *workload : {&gemm(), &attention()})
    for (uint64_t seed = 0; seed < 3; ++seed) {
      ASSERT_EQ(workload->run(workload->ptx(), oneCluster, seed), "");
      EXPECT_TRUE(workload->correct());
    }
}

TEST(Unmutated, ReportsSpeakOfRolesBarriersAndSourceLines) {
  std::string ptx =
      std::regex_replace(gemm().ptx(), std::regex(statement("mbarrier.arrive.exp")), "");
  EXPECT_TRUE(
      mentions(gemm().run(ptx, oneCluster), {"deadlock", "producer (block 0", "consumer (block 1",
                                             "waits for barrier '", "gemm.tile:"}));
}

using Synchronizing = ::testing::TestWithParam<Mutation>;

TEST_P(Synchronizing, MistakeIsCaught) {
  for (Workload *workload : workloadsOf(GetParam())) {
    auto run = [&](const std::string &mutant) { return workload->run(mutant, oneCluster); };
    EXPECT_TRUE(GetParam().isCaught(workload->ptx(), run))
        << (workload == &gemm() ? "gemm" : "attention");
  }
}

const std::string waitOperands = R"(mbarrier\.try_wait[^;]*\],\s*)";
const std::string initOperands = R"(mbarrier\.init[^;]*\],\s*)";
const std::string expectOperands = R"(mbarrier\.arrive\.expect_tx[^;]*\],\s*)";
const std::string clusterSync = R"(barrier\.cluster\.arrive[^;]*;[^;]*barrier\.cluster\.wait)";
const char *const disorder = "race|deadlock|barrier misuse|uninitialized value";

INSTANTIATE_TEST_SUITE_P(
    Mutations, Synchronizing,
    ::testing::Values(
        Mutation{"NoBarrierWait", R"(mbarrier\.try_wait\S*\s+([^,]+),[^;]*;)", "mov.pred $1, 1;",
                 "race"},
        alteration("WrongPhase", waitOperands, "xor.b32", "1", disorder),
        removal("NoArrival", R"(mbarrier\.arrive(?!\.expect_tx))", "deadlock"),
        Mutation{"DoubleArrival", statement(R"(mbarrier\.arrive(?!\.expect_tx))"), "$& $&",
                 disorder},
        removal("NoExpectedBytes", R"(mbarrier\.arrive\.expect_tx)", "deadlock"),
        alteration("TooManyBytes", expectOperands, "add.u32", "16", "deadlock"),
        alteration("TooFewBytes", expectOperands, "shr.u32", "1", disorder),
        removal("NoInit", R"(mbarrier\.init)", "barrier misuse"),
        alteration("CountTooHigh", initOperands, "add.u32", "1", disorder),
        alteration("CountTooLow", initOperands, "min.u32", "1", disorder),
        removal("NoInitFence", R"(fence\.mbarrier_init)", "race|missing fence"),
        removal("NoProxyFence", R"(fence\.proxy\.async)", "missing fence: no fence.proxy.async"),
        removal("NoClusterSyncAtEntry", clusterSync, "race|barrier misuse"),
        removal("NoLoad", R"(cp\.async\.bulk\.tensor\.\dd\.shared)", "deadlock"),
        alteration("WrongMulticastMask", R"(cp\.async\S*multicast[^;]*\],\s*)", "and.b16", "1",
                   disorder),
        removal("NoMmaFence", R"(wgmma\.fence)", "missing fence: no wgmma.fence"),
        removal("NoMmaCommit", R"(wgmma\.commit_group)", "register in flight|race"),
        removal("NoMmaWait", R"(wgmma\.wait_group)", "register in flight|race"),
        Mutation{"LaxMmaWait", R"((wgmma\.wait_group\S*\s+)1)", "$012", "register in flight|race"},
        removal("NoStoreCommit", R"(cp\.async\.bulk\.commit_group)", "race|early exit"),
        removal("NoStoreWait", R"(cp\.async\.bulk\.wait_group)", "race|early exit"),
        removal("NoRegistersGivenUp", R"(setmaxnreg\.dec)", "deadlock[^]*setmaxnreg"),
        removal("NoNamedArrival", R"(\bbar\.arrive)", "deadlock[^]*named barrier").in("attention")),
    ::testing::PrintToStringParamName());

using Tcgen05Synchronizing = ::testing::TestWithParam<Mutation>;

/// GEMM runs in pairs of CTAs. Attention passes an operand and a sum among three roles.
TEST_P(Tcgen05Synchronizing, MistakeIsCaughtOnBlackwell) {
  static Workload paired = Workload::gemm(768, 256, 128, "sm_100a");
  static Workload rescaled = Workload::attention(384, 300, 1, "sm_100a");
  Workload &workload = GetParam().kernel ? paired : rescaled;
  auto run = [&](const std::string &mutant) { return workload.run(mutant, oneCluster); };
  ASSERT_EQ(run(workload.ptx()), "");
  ASSERT_TRUE(workload.correct());
  EXPECT_TRUE(GetParam().isCaught(workload.ptx(), run));
}

INSTANTIATE_TEST_SUITE_P(
    Mutations, Tcgen05Synchronizing,
    ::testing::Values(
        removal("NoCommit", R"(tcgen05\.commit)", "deadlock"),
        Mutation{"ArrivalForCommit", R"(tcgen05\.commit\S*\s+(\[[^;]*);)",
                 "mbarrier.arrive.shared.b64 _, $1;", "race"},
        removal("NoLoadWait", R"(tcgen05\.wait::ld)", "register in flight"),
        removal("NoStoreWait", R"(tcgen05\.wait::st)", "race"),
        removal("NoFenceBeforeSync", R"(tcgen05\.fence::before)", "missing fence.*before_thread"),
        removal("NoFenceAfterSync", R"(tcgen05\.fence::after)", "missing fence.*after_thread"),
        removal("NoDeallocation", R"(tcgen05\.dealloc)", "early exit"),
        alteration("CommitToOneBlock", R"(tcgen05\.commit[^,]*,\s*)", "and.b16", "1", "deadlock")
            .in("gemm"),
        removal("NoPairSyncBeforeAllocating", clusterSync, "race.*may not have started[^]*alloc")
            .in("gemm"),
        Mutation{"AlignedBarrierBetweenRoles", R"((barrier\.sync)(\s))", "$1.aligned$2",
                 "barrier misuse.*different instructions"},
        removal("NoPairSync", clusterSync, "race: nothing orders|barrier misuse|early exit")
            .in("gemm")),
    ::testing::PrintToStringParamName());

/// A wrong descriptor can be a valid one, so a wrong result counts too.
using Addressing = ::testing::TestWithParam<Mutation>;

TEST_P(Addressing, MistakeShows) {
  const Mutation &mutation = GetParam();
  for (Workload *workload : workloadsOf(mutation)) {
    std::string mutant = mutation.everywhere(workload->ptx());
    ASSERT_NE(mutant, workload->ptx());
    std::string fault = workload->run(mutant, oneCluster);
    EXPECT_TRUE(fault.empty() ? !workload->correct()
                              : std::regex_search(fault, std::regex(mutation.alarm)))
        << fault;
  }
}

const std::string beforeA = R"(wgmma\.mma_async\S*\s+\{[^}]*\},\s*)";
const std::string beforeB = beforeA + R"((?:\{[^}]*\}|[^,{]+),\s*)";
const char *const stray = "^(race|out of bounds|uninitialized value)";

Mutation flipped(const char *name, const std::string &before, int32_t bit) {
  return alteration(name, before, "xor.b64", std::to_string(uint64_t(1) << bit), stray);
}

INSTANTIATE_TEST_SUITE_P(
    Mutations, Addressing,
    ::testing::Values(flipped("StartOfA", beforeA + R"((?![\s{]))", 1),
                      flipped("StartOfB", beforeB, 1),
                      // Only MN-major operands use it, and GEMM has none.
                      flipped("LeadingOffset", beforeB, 22).in("attention"),
                      flipped("StrideOffset", beforeB, 37), flipped("BaseOffset", beforeB, 49),
                      flipped("Swizzle", beforeB, 63),
                      Mutation{"MajorOrder", R"((wgmma\.mma_async[^;]*, )0;)", "$011;", stray},
                      alteration("ScaleD", beforeB + R"([^,]+,\s*)", "and.pred", "0", stray)),
    ::testing::PrintToStringParamName());

} // namespace
} // namespace raddle::simulator::testing
