// Picks a few candidates such that at each launch one of them is nearly the fastest.
#pragma once

#include "llvm/ADT/ArrayRef.h"

#include <vector>

namespace raddle::jit {

/// A candidate's cycles at each of some launches; infinite where it can't run.
using Cycles = std::vector<float>;

/// At each launch, the least of their cycles.
Cycles envelopeOf(llvm::ArrayRef<Cycles> candidates);
void lowerTo(Cycles &envelope, const Cycles &cycles);

/// The positions of at most `most` candidates, the most useful first. It is empty if none runs
/// anywhere. `kept` is among them in any case.
std::vector<size_t> cover(llvm::ArrayRef<Cycles> candidates, size_t most,
                          std::optional<size_t> kept = std::nullopt);

} // namespace raddle::jit
