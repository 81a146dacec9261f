// Keeps the compiler from ending its host. MLIR and LLVM recurse as deeply as a kernel is nested,
// on whatever stack the caller has left, and LLVM answers some faults by ending the process.
#pragma once

#include "runtime/error.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace raddle::jit {

/// LLVM gave up in the middle of a job. No destructor of the job has run, so what it was working on
/// must never be touched again, not even to be destroyed.
struct FatalError : runtime::Error {
  using Error::Error;
};

/// Does the job on a new thread with a large stack, waits for it, and throws what it throws.
void runOnCompilerThread(llvm::function_ref<void()> job);

/// Does `job(0)` up to `job(count - 1)` on all cores. Of those that throw, it throws the first's.
void forEachInParallel(size_t count, llvm::function_ref<void(size_t)> job);

} // namespace raddle::jit
