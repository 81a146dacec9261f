// Reorders a nest whose iterations are independent, so that each work item owns the elements that
// it adds to. The indices that its address has become parallel, and the others loops that sum in
// registers. Bounds are inverted, and narrowed to where a mask leaves something.
//
//     parallel h, i {                                parallel g, j {
//       for j in cdiv(i.end, BN) {                     for h in g * G:(g + 1) * G {
//         dk[j, h / G] += dot(ds.T, q)         →         for i in tiles(j.start / BM * BM, Sq, BM)
//         { dq[i, h] += dot(ds, k) } }                       sum += dot(ds.T, q); dq[i, h] +=
//         dot(ds, k) } }
//                                                      dk[j, g] += sum }
#pragma once

#include "compiler/gradient/address.h"

namespace raddle::gradient {

/// How an address uses one of the indices around it.
struct Role {
  enum class Kind : uint8_t {
    Kept,    ///< The address depends on it.
    Summed,  ///< It doesn't.
    Grouped, ///< Only through `quotient`, as on a head through the group that shares its keys.
  };

  Kind kind = Kind::Kept;
  mlir::Value quotient;

  bool operator==(const Role &) const = default;
};

/// One for each of the indices around the store.
llvm::SmallVector<Role> rolesOf(tile::StoreOp store);

/// Builds the new nest before the block, for `owners` that have the same roles and stand side by
/// side. The block's other stores stand beside them or further in, and stay as they are. Null if
/// some range has no limit.
tile::ParallelOp interchange(llvm::ArrayRef<tile::StoreOp> owners);

} // namespace raddle::gradient
