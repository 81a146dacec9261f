// Gathers the variants of a kernel that an artifact holds.
#pragma once

#include "compiler/api/jit_kernel.h"

namespace raddle::jit {

/// For each target: what tuning found, variants for tensors that lie like these at the expected
/// sizes, and then a fallback for any.
runtime::Artifact buildArtifact(JitKernel &kernel, const runtime::Bindings *bindings,
                                bool withFallback);

} // namespace raddle::jit
