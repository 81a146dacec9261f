// Triton's kernels give the right results and raise no alarm.
#include "tests/simulator/triton_harness.h"

namespace raddle::simulator::testing {
namespace {

struct Case {
  const char *name;
  int32_t capability;
  const char *kernel;
  std::vector<std::string_view> parts; ///< Of its PTX, which show that it has the form under test.
};

void PrintTo(const Case &entry, std::ostream *stream) { *stream << entry.name << entry.capability; }

class Triton : public TritonTest, public ::testing::WithParamInterface<Case> {};

TEST_P(Triton, IsCorrect) {
  prepare(GetParam().kernel, GetParam().capability);
  options.requireTcgen05Fences = false;
  expectCorrect(GetParam().parts);
}

const Case cases[] = {
    {"Matmul", 90, "matmul", {"k16.f32.bf16.bf16"}},
    {"EightBitMatmul", 90, "fp8_matmul", {"k32.f32.e4m3.e5m2"}},
    {"Attention", 90, "attention", {"k16.f32.bf16.bf16"}},
    {"Fp8Attention", 90, "fp8_attention", {"k32.f32.e4m3.e4m3", "cvt.rn.satfinite.e4m3x2.f32"}},
    {"Matmul", 100, "matmul", {"tcgen05.mma.cta_group::1.kind::f16", "32x32b"}},
    {"MatmulOf64Rows", 100, "short_matmul", {"16x32bx2"}},
    {"Tf32Matmul", 100, "tf32_matmul", {"kind::tf32"}},
    {"EightBitMatmulWithATransposedB", 100, "transposing_fp8_matmul", {"kind::f8f6f4"}},
    {"WarpSpecializedMatmul", 100, "specialized_matmul", {"setmaxnreg"}},
    {"MatmulOnTwoSms", 100, "paired_matmul", {"tcgen05.mma.cta_group::2", "multicast::cluster"}},
    {"AttentionWithPInTmem", 100, "attention", {"], [ %r"}},
    {"Moves16x64b", 100, "16x64b_matmul", {"st.sync.aligned.16x64b", "ld.sync.aligned.16x64b"}},
    {"Moves16x128b", 100, "16x128b_matmul", {"st.sync.aligned.16x128b", "ld.sync.aligned.16x128b"}},
    {"Moves16x256b", 100, "16x256b_matmul", {"st.sync.aligned.16x256b", "ld.sync.aligned.16x256b"}},
    {"Tf32ACopiedToTmem", 100, "copying_matmul", {"128x256b", "kind::tf32"}},
    {"Mxfp8", 100, "mxfp8_matmul", {"kind::mxf8f6f4.block_scale", "tcgen05.cp"}},
    {"Mxfp4", 100, "mxfp4_matmul", {"kind::mxf4.block_scale"}},
    {"Nvfp4", 100, "nvfp4_matmul", {"kind::mxf4nvf4.block_scale.scale_vec::4X"}},
};

INSTANTIATE_TEST_SUITE_P(Kernels, Triton, ::testing::ValuesIn(cases),
                         ::testing::PrintToStringParamName());

} // namespace
} // namespace raddle::simulator::testing
