// Writes that cover a view for each index of a range, as those of a packed batch do. Only the
// device can tell whether the views adjoin one another. If so, none overlap, and just the tensor's
// two ends need zeros.
//
//     dk[:] = 0                          first, last = the run that the views make, or none
//     parallel b {                  →    dk[:first] = 0;  dk[last:] = 0
//       dk[s[b]:s[b + 1]] += t }         parallel b { dk[s[b]:s[b + 1]] = t, or += t if none }
#pragma once

#include "compiler/gradient/footprint.h"

namespace raddle::gradient {

class RaggedWrites {
public:
  static std::optional<RaggedWrites> of(llvm::ArrayRef<mlir::Operation *> writes);

  /// Adds a block that zeroes at least what the views leave out of `target`, or all of it unless
  /// they adjoin. It stores 1 or 0 at `adjoin`, if given, for whether they do.
  void fillRest(const TileBuilder &at, mlir::Value target,
                const std::optional<Address> &adjoin = {}) const;

private:
  /// The positions from the first view's start to the last one's end; empty unless they adjoin.
  std::pair<mlir::Value, mlir::Value> findRun(TileBuilder &builder) const;

  mlir::Value tensor;
  size_t axis = 0;
  Index group;
  LinearForm start, end;
};

} // namespace raddle::gradient
