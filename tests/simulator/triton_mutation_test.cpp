// Breaks Triton's PTX: for Blackwell in each kind of wait, fence, commit and descriptor field, and
// that of a lock and a ticket in each instruction that orders global memory.
#include "tests/simulator/mutation.h"
#include "tests/simulator/triton_harness.h"

namespace raddle::simulator::testing {
namespace {

/// Adds the tcgen05 fences that Triton leaves out, so that their checks can be on.
std::string withFences(const std::string &ptx) {
  Mutation before{"", R"(tcgen05\.wait::[^;]*;)", "$& tcgen05.fence::before_thread_sync;"};
  Mutation after{"", R"(@?\S* ?tcgen05\.(ld|st|mma|cp)\.)", "tcgen05.fence::after_thread_sync; $&"};
  return after.everywhere(before.everywhere(ptx));
}

class Mutant : public TritonTest, public ::testing::WithParamInterface<Mutation> {};
using BlackwellMutant = Mutant;
using SumMutant = Mutant;

TEST_P(BlackwellMutant, IsCaught) {
  const Mutation &mutation = GetParam();
  prepare(mutation.kernel ? mutation.kernel : "matmul", 100);
  std::string fenced = withFences(ptx);
  ASSERT_EQ(run(fenced), "");
  EXPECT_TRUE(mutation.isCaught(fenced, [&](const std::string &mutant) { return run(mutant); }));
}

const char *const tmemRace = "race: .* of tensor memory";
const std::string waitLoop = R"(mbarrier\.try_wait\S*\s+([^,]+),[^;]*;)";

INSTANTIATE_TEST_SUITE_P(
    Synchronizing, BlackwellMutant,
    ::testing::Values(
        removal("NoCommit", R"(tcgen05\.commit)", "deadlock"),
        Mutation{"DoubleCommit", statement(R"(tcgen05\.commit)"), "$& $&", "race|deadlock"},
        Mutation{"ArrivalForCommit", R"(tcgen05\.commit\S*\s+(\[[^;]*);)",
                 "mbarrier.arrive.shared.b64 _, $1;", "race"},
        Mutation{"NoWaitBeforeLoading", waitLoop, "mov.pred $1, 1;", tmemRace},
        Mutation{"NoWaitBeforeRefilling", waitLoop, "mov.pred $1, 1;",
                 R"(race[^]*read by.*tcgen05\.mma[^]*write by.*cp\.async)"},
        alteration("WrongPhase", R"(mbarrier\.try_wait[^;]*\],\s*)", "xor.b32", "1",
                   "race|deadlock"),
        removal("NoLoadWait", R"(tcgen05\.wait::ld)", "register in flight"),
        removal("NoStoreWait", R"(tcgen05\.wait::st)", tmemRace).in("attention"),
        removal("NoBarrierAfterStoring", R"(bar\.sync)", tmemRace).in("attention"),
        removal("NoFenceBeforeSync", R"(tcgen05\.fence::before)", "missing fence.*before_thread"),
        removal("NoFenceAfterSync", R"(tcgen05\.fence::after)", "missing fence.*after_thread"),
        removal("NoZeroing", R"(tcgen05\.st)", "uninitialized value.*tensor memory")
            .in("attention"),
        removal("NoAllocation", R"(tcgen05\.alloc)", "uninitialized value"),
        alteration("SmallAllocation", R"(tcgen05\.alloc[^,]*,\s*)", "shr.u32", "1",
                   "out of bounds"),
        removal("NoDeallocation", R"(tcgen05\.dealloc)", "early exit"),
        removal("NoScaleCopy", R"(tcgen05\.cp)", "uninitialized value").in("mxfp8_matmul"),
        alteration("CommitToOneBlock", R"(tcgen05\.commit[^,]*,\s*)", "and.b16", "1", "deadlock")
            .in("paired_matmul"),
        removal("NoPairSync", R"(barrier\.cluster\.arrive[^;]*;[^;]*barrier\.cluster\.wait)",
                "race")
            .in("paired_matmul")),
    ::testing::PrintToStringParamName());

/// A wrong descriptor can be a valid one, so a wrong result counts too.
const char *const stray = "wrong result|race|out of bounds|uninitialized value";
const char *const invalid = "invalid operation";

/// Flips a bit in an operand of an MMA.
Mutation flipped(const char *name, int32_t operand, int32_t bit, const char *alarm = stray) {
  return alteration(name, R"(tcgen05\.mma\S*\s+(?:[^,]+,\s*){)" + std::to_string(operand) + "}",
                    "xor.b64", std::to_string(uint64_t(1) << bit), alarm);
}

/// Adds to the offset of an operand in TMEM.
Mutation moved(const char *name, const std::string &before, int32_t by, const char *alarm = stray) {
  return {name, "(" + before + R"(\[[^\]]*))", "$1 + " + std::to_string(by), alarm};
}

INSTANTIATE_TEST_SUITE_P(
    Addressing, BlackwellMutant,
    ::testing::Values(
        flipped("StartOfA", 1, 1), flipped("StartOfB", 2, 1), flipped("LeadingOffset", 2, 22),
        flipped("StrideOffset", 2, 37), flipped("Version", 2, 46, invalid),
        flipped("BaseOffset", 2, 49), flipped("Swizzle", 2, 63), flipped("Sparsity", 3, 2, invalid),
        flipped("ResultType", 3, 4, invalid), flipped("TypeOfA", 3, 7).in("mxfp8_matmul"),
        flipped("TypeOfB", 3, 10).in("mxfp8_matmul"), flipped("NegatedA", 3, 13),
        flipped("NegatedB", 3, 14), flipped("TransposedA", 3, 15), flipped("TransposedB", 3, 16),
        flipped("N", 3, 17), flipped("M", 3, 28, invalid),
        flipped("ScaleOfA", 3, 29).in("mxfp8_matmul"), flipped("ScaleOfB", 3, 4).in("mxfp8_matmul"),
        flipped("ScaleType", 3, 23).in("nvfp4_matmul"), flipped("EnableInputD", 4, 0),
        Mutation{"ScaleBlock", R"(scale_vec::4X)", "scale_vec::2X", invalid, "nvfp4_matmul"},
        alteration("StrideOfCopy", R"(tcgen05\.cp[^,]*,\s*)", "xor.b64", "0x800000000", stray)
            .in("mxfp8_matmul"),
        moved("ColumnOfResult", R"(tcgen05\.mma\S*\s+)", 8),
        moved("ColumnOfA", R"(tcgen05\.mma[^,]*,\s*)", 1).in("attention"),
        moved("ColumnOfScales", R"(tcgen05\.mma\S*\s+(?:[^,]+,\s*){4})", 1).in("mxfp8_matmul"),
        moved("LanesOfLoad", R"(tcgen05\.ld[^\[]*)", 32 << 16, "out of bounds.*reaches only")),
    ::testing::PrintToStringParamName());

TEST_P(SumMutant, IsCaughtAtEverySite) {
  prepare(GetParam().kernel, 90);
  expectCorrect({"atom.global"});
  EXPECT_TRUE(
      GetParam().isCaughtAtEverySite(ptx, [&](const std::string &mutant) { return run(mutant); }));
}

const char *const globalRace = "race: .* of tensor '";
const std::string barrierAfterStore = R"((st\.global[^;]*;[^;]*)bar\.sync[^;]*;)";

INSTANTIATE_TEST_SUITE_P(
    Synchronizing, SumMutant,
    ::testing::Values(
        Mutation{"RelaxedLock", R"(\.(acquire|release))", ".relaxed", globalRace, "locked_sum"},
        Mutation{"NarrowLock", R"(\.gpu)", ".cta", globalRace, "locked_sum"},
        Mutation{"NoBarrierBeforeUnlocking", barrierAfterStore, "$1", globalRace, "locked_sum"},
        removal("NoUnlocking", R"(atom\S*exch)", "deadlock").in("locked_sum"),
        Mutation{"TicketOnlyAcquires", "acq_rel", "acquire", globalRace, "last_cta_sum"},
        Mutation{"TicketOnlyReleases", "acq_rel", "release", globalRace, "last_cta_sum"},
        Mutation{"NarrowTicket", R"(\.gpu)", ".cluster", globalRace, "last_cta_sum"},
        removal("NoBarrierAroundTicket", R"(bar\.sync)", "race|uninitialized value")
            .in("last_cta_sum")),
    ::testing::PrintToStringParamName());

} // namespace
} // namespace raddle::simulator::testing
