// MLIR's own flags for printing, timing and reproducing passes. The command links no MLIR, so the
// JIT's library exports this. It is not public.
#pragma once

#include "raddle/raddle.h"

/// Applies to every later compilation in the process. `flags[0]` is the program's name. Returns
/// false, after a message on standard error, if one is unknown.
extern "C" RADDLE_API bool raddle_internal_set_pass_flags(int count, const char *const *flags);
