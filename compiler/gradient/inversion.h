// Turns inequalities on the indices of a nest into the range of one index.
//
//     j < cdiv(min(Sk, (i + 1) * BM + shift), BN)     →     i >= (j * BN - shift) / BM, if j * BN <
//     Sk
#pragma once

#include "compiler/gradient/nest.h"

namespace raddle::gradient {

/// The indices from `low` up to but without `high`, if `holds`. A null member is no limit.
struct Interval {
  mlir::Value low, high, holds;

  Interval intersection(TileBuilder &builder, const Interval &other) const;
};

/// Builds in one nest what follows from the scalars of another.
struct Inverter {
  TileBuilder &builder;
  /// A value of the old nest at the builder's place.
  llvm::function_ref<mlir::Value(mlir::Value)> copy;
  /// Whether a value of the old nest depends on what is unknown there.
  llvm::function_ref<bool(mlir::Value)> varies;

  /// Exactly the values of `index`, the only unknown, at which `slack >= 0`. Nothing unless the
  /// slack is made of it by sums, constant factors and divisors, minima and maxima.
  std::optional<Interval> solve(const LinearForm &slack, mlir::Value index) const;

  /// What `form` is at most, or null. `endOf` gives the end of an unknown index's range, if it is
  /// one.
  mlir::Value limitOf(const LinearForm &form,
                      llvm::function_ref<std::optional<LinearForm>(mlir::Value)> endOf) const;

  mlir::Value build(const LinearForm &form) const;

private:
  std::optional<Interval> solve(LinearForm slack, mlir::Value offset, mlir::Value index) const;
  std::optional<Interval> unite(const Interval &a, const Interval &b) const;
};

} // namespace raddle::gradient
