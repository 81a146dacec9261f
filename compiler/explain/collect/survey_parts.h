// The parts of a survey, by the file that holds each.
#pragma once

#include "compiler/explain/explanation.h"
#include "compiler/model/estimate.h"

namespace raddle::explain {

// survey.cpp
/// The innermost place, for code that was inlined.
Place placeOf(mlir::Location location);

// inventory.cpp: what the schedule holds, whatever the sizes.
std::vector<Role> rolesOf(tile::KernelOp kernel, int64_t launchRegisters);
/// What lies beyond the buffers, up to `totalBytes`, is barriers.
std::vector<Region> sharedMemoryOf(tile::KernelOp kernel, int64_t totalBytes);
std::vector<Region> tmemOf(tile::KernelOp kernel);

// profile.cpp: where the time goes.
/// Adds the actors, loops, transfers, conversions, bank conflicts and timelines.
void addProfile(tile::KernelOp kernel, const Estimate &estimate, Launch &launch);

} // namespace raddle::explain
