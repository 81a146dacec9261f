// Whether the reference of a softmax keeps up with the scores in every iteration. Only then may the
// loop start afresh at any of them: `i == 0 ? rowmax(s) : top` would stay at -inf.
#pragma once

#include "compiler/analysis/reference_shift.h"

namespace raddle {

/// `terms` are added to a sum that is relative to `reference`, the value that an iteration of
/// `loop` leaves. `shift` follows a move of that.
bool keepsUpWithScores(mlir::Value reference, mlir::ValueRange terms, mlir::scf::ForOp loop,
                       ReferenceShift &shift);

} // namespace raddle
