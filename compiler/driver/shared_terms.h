// Names what a launch plan computes several times, such as a count of parts. That keeps artifacts
// small, and their descriptions readable.
#pragma once

#include "runtime/plan.h"

namespace raddle {

/// Moves the long common subexpressions of the variant's steps and workspace to its `terms`.
void shareTerms(runtime::Variant &variant);

} // namespace raddle
