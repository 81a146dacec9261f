// A kernel written by hand as an artifact, so that the runtime is tested without the compiler.
#pragma once

#include "raddle/raddle.hpp"
#include "runtime/artifact.h"

#include <gtest/gtest.h>

namespace raddle::test {

using runtime::Expr;
using Op = Expr::Op;

inline Expr number(int64_t value) { return Expr::constant(value); }
inline Expr dimension(int64_t position) { return Expr::leaf(Op::Dimension, position); }
inline Expr apply(Op op, Expr left, Expr right) {
  return Expr::apply(op, {std::move(left), std::move(right)});
}

/// scale(x: bf16[M, N], out y: bf16[M, N], factor: f32, group: i32)
///     requires factor > 0, N % group == 0
/// with a variant "fast" that takes x by tensor map and clears 4 bytes of a workspace of 4·M, and
/// a variant "general" with a CTA per element.
inline runtime::Artifact sampleArtifact(int32_t clusterSize = 1) {
  using namespace runtime;
  Expr m = dimension(0);
  Expr n = dimension(1);
  Expr factor = Expr::leaf(Op::Scalar, 2);
  Signature signature{"scale",
                      {"M", "N"},
                      {{"x", ElementType::BF16, true, Access::In, {m, n}, {"M", "N"}},
                       {"y", ElementType::BF16, true, Access::Out, {m, n}, {"M", "N"}},
                       {"factor", ElementType::F32},
                       {"group", ElementType::I32}},
                      {{apply(Op::Less, {.op = Op::Real}, factor), "factor > 0", "scale.tile:2:12"},
                       {apply(Op::Equal, apply(Op::Mod, n, Expr::leaf(Op::Scalar, 3)), number(0)),
                        "N % group == 0", "scale.tile:2:24"}}};
  LaunchStep fast{"fast",
                  apply(Op::Min, m, Expr::leaf(Op::ResidentCtas)),
                  384,
                  clusterSize,
                  200 << 10,
                  {ValueParameter{factor}, TensorMapParameter{0, {1, 0}, {64, 128}, 128},
                   PointerParameter{1}, ValueParameter{Expr::leaf(Op::Stride, 1, 0), 8},
                   WorkspaceParameter{}},
                  /*awaitsPredecessor=*/true};
  LaunchStep general{"general", apply(Op::Mul, m, n), 128};
  return {signature,
          {{"sm_90a",
            {{1, Alignment::Rows}, {1, Alignment::Element}, {}, {}},
            "fast ptx",
            "fast cubin",
            apply(Op::Mul, m, number(4)),
            {ClearStep{number(4)}, fast}},
           {"sm_90a", {{}, {}, {}, {}}, "general ptx", "", number(0), {general}}},
          "a test"};
}

inline Kernel load(const runtime::Artifact &artifact) {
  return Kernel::load(writeArtifact(artifact));
}

/// Whether the call throws a raddle::Error with that status, whose message has that text.
template <typename Call>
testing::AssertionResult fails(raddle_status status, std::string_view text, Call call) {
  try {
    call();
  } catch (const Error &error) {
    if (error.status() == status && std::string_view(error.what()).find(text) != text.npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << error.status() << ": " << error.what();
  }
  return testing::AssertionFailure() << "the call succeeded";
}

} // namespace raddle::test
