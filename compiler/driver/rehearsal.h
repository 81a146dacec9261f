// Schedules a kernel just far enough for the model's closed form, at a small part of the cost of
// compiling it.
#pragma once

#include "compiler/driver/backend.h"
#include "compiler/model/formula.h"
#include "compiler/model/sketch.h"
#include "compiler/target/card.h"

namespace raddle {

struct Rehearsal {
  const Card &card;
  Formula &formula;            ///< Takes the terms of the sketches.
  std::optional<size_t> block; ///< Of the source, counted from 0. By default, all.
};

/// A sketch of each launch. `module` is left as it was, and only errors reach its context.
mlir::FailureOr<std::vector<Sketch<Symbol>>>
rehearse(mlir::ModuleOp module, const BackendOptions &options, const Rehearsal &rehearsal);

} // namespace raddle
