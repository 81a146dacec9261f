// Matrices whose rows lie anywhere in a tensor, and that cp.async can therefore copy.
#pragma once

#include "compiler/analysis/access.h"
#include "compiler/passes/prepare/element_picker.h"

namespace raddle {

/// `where(kept, reshape(source), 0)`, where the mask and the reshape may be missing, and the source
/// is a load or a gather.
struct PickedRows {
  sched::GlobalAccess source;
  mlir::Value matrix, kept;
  int rowAxis = 0; ///< Of the matrix. The other one is contiguous in memory.
  /// Why cp.async can't copy it after all, and what to do about that; empty if it can.
  llvm::StringRef obstacle;

  /// Nothing for a plain load, and for a matrix of any other form.
  static std::optional<PickedRows> of(mlir::Value matrix, TensorClasses tensors);
};

/// The operands of a copy of picked rows.
struct RowPicks {
  sched::WindowOp window;
  llvm::SmallVector<int64_t, 2> axes;
  llvm::SmallVector<mlir::Value, 2> picks;
};

/// Computes picks in tiles of their own, which only the producer needs. Copies that pick alike, as
/// of keys and values, share them.
class RowPicker {
public:
  RowPicks pick(PickedRows rows);

private:
  ElementPicker &pickerFor(int64_t count, int64_t divisor, int64_t modulus);

  std::map<std::array<int64_t, 3>, ElementPicker> pickers;
};

/// Each of `warps` takes runs of whole atoms of the rows, one row in each lane.
sched::RegisterLayout pickLayout(int64_t rows, int64_t warps);

} // namespace raddle
