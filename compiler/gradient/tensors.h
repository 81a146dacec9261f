// The tensors that differentiation adds to a kernel, and blocks that sweep over whole tensors.
#pragma once

#include "compiler/gradient/address.h"
#include "compiler/gradient/tidy.h"

namespace raddle::gradient {

tile::KernelOp kernelOf(mlir::Value tensor);
llvm::StringRef nameOf(mlir::Value argument);
tile::Access accessOf(mlir::Value argument);

/// Whether a scalar stands in the kernel's body, and a launch can compute it.
bool isOnHost(mlir::Value scalar);

/// The name gets a number if it is taken. The extents must be on the host.
mlir::Value addTensor(tile::KernelOp kernel, const llvm::Twine &name, tile::Access access,
                      mlir::Type element, mlir::ValueRange extents, mlir::Location location);
/// Of the shape of `model`, and by default of its elements.
mlir::Value addTensorLike(mlir::Value model, const llvm::Twine &name, tile::Access access,
                          mlir::Type element = {});

/// Enough for each thread to have a few vectors in flight.
inline constexpr int64_t sweptElements = 4096;

/// Adds a block that shows `visit` each tile of `tensor`, at the builder's place.
tile::ParallelOp sweep(TileBuilder builder, mlir::Value tensor,
                       llvm::function_ref<void(TileBuilder &, const Address &)> visit,
                       int64_t elements = sweptElements);
tile::ParallelOp fillWithZeros(const TileBuilder &builder, mlir::Value tensor);
tile::ParallelOp copy(const TileBuilder &builder, mlir::Value from, mlir::Value to);

/// Drops the stores to scratch tensors that nothing reads, unless they are `awaited`.
void dropUnreadStores(tile::KernelOp kernel, llvm::ArrayRef<mlir::Value> awaited = {});

} // namespace raddle::gradient
