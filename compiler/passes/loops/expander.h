// Turns a modulo schedule into code. The schedule is written on the loop, so that a test can read
// it or give one.
#pragma once

#include "compiler/passes/loops/modulo_scheduler.h"

namespace raddle {

/// Gives each op of the body its `sched.stage` and `sched.order`, and the loop its
/// `sched.ordering`.
void annotate(sched::AnyLoop loop, const ModuloSchedule &schedule);

/// Set on a loop whose warpgroups are to take turns on the tensor cores.
constexpr llvm::StringLiteral pingpongAttribute = "sched.pingpong";

/// Replaces an annotated loop with its prologue, its kernel and its epilogue.
void expand(sched::AnyLoop loop, const Target &target);

} // namespace raddle
