// The tile dialect: sequential kernels over tiles. The .td files beside this one describe its ops.
#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace raddle::tile {

/// The largest run-time dimension, and the largest extent of a view.
inline constexpr int64_t maxExtent = (int64_t{1} << 31) - 1;
/// The most elements in a tile, far above what an SM can hold.
inline constexpr int64_t maxTileElements = int64_t{1} << 20;
/// The most axes of a tile or a view.
inline constexpr int64_t maxRank = 8;

/// The count of a loop that only its condition ends.
inline constexpr int64_t unboundedTrips = INT64_MAX;

struct GlobalResource : mlir::SideEffects::Resource::Base<GlobalResource> {
  llvm::StringRef getName() final { return "global memory"; }
};

bool isElementType(mlir::Type type);
bool isTileType(mlir::Type type);
/// An 8- or 4-bit element type. These have no arithmetic.
bool isNarrow(mlir::Type element);
/// A 4-bit element type, of which a tensor packs two to a byte.
bool isPacked(mlir::Type element);
/// e4m3 or e5m2, which may meet in a dot.
bool isFp8(mlir::Type element);
/// Whether `tile.dot_scaled` multiplies such elements.
bool isScalable(mlir::Type element);
/// How many elements share a scale of this type in `tile.dot_scaled`; 0 if it is no scale's type.
int64_t scaleGroupSize(mlir::Type scale);
/// The least and the greatest value of an integer type.
std::pair<int64_t, int64_t> integerLimits(mlir::Type element);

/// The shape of a tile; empty for a scalar.
llvm::ArrayRef<int64_t> shapeOf(mlir::Type type);
/// A tile of this shape, or `element` itself if the shape is empty.
mlir::Type valueType(llvm::ArrayRef<int64_t> shape, mlir::Type element);

/// What `tile.div` and `tile.mod` compute.
int64_t floorDiv(int64_t lhs, int64_t rhs);
int64_t floorMod(int64_t lhs, int64_t rhs);
/// What `tile.shl` and `tile.shr` compute.
int64_t shiftLeft(int64_t bits, int64_t count);
int64_t shiftRight(int64_t bits, int64_t count);
/// The value of a constant; `i1` is unsigned.
int64_t integerValue(mlir::IntegerAttr constant);
/// The one value in a constant scalar or splat, unsigned ones included; null for anything else.
mlir::TypedAttr uniformValueOf(mlir::Value value);
/// Folds a conversion of `source`, whose value is `known` if it is constant, element by element.
mlir::OpFoldResult
foldConversion(mlir::Value source, mlir::Attribute known, mlir::Type to,
               llvm::function_ref<mlir::TypedAttr(mlir::TypedAttr, mlir::Type)> convert);
/// What `tile.cast` makes of a scalar constant.
mlir::TypedAttr castConstant(mlir::TypedAttr scalar, mlir::Type to);

/// The range of what an op makes by only moving the elements of its operands.
void inferMovedRange(mlir::Value result, llvm::ArrayRef<mlir::ConstantIntRanges> operands,
                     mlir::SetIntRangeFn setRange);

/// The result of the `tile.continues` that can end a loop, or null.
mlir::Value continuationOf(mlir::Operation *loop);
/// Whether `loop` is an `scf.for` that only its condition ends.
bool isUnbounded(mlir::Operation *loop);

/// The type of the gradient of a float scalar or tile: its shape, in f32.
mlir::Type gradientType(mlir::Type type);
/// Replaces each `tile.custom_gradient` under `root`, or `root` itself, with its values. Ops that
/// only its body used are left as dead code.
void dropCustomGradients(mlir::Operation *root);

/// The tensor argument that `view` is, or is a window on; null if it is neither.
mlir::BlockArgument rootOf(mlir::Value view);
/// Whether `view` lies in a tensor argument that is declared constant.
bool isConstant(mlir::Value view);
/// The kernel's argument that an access to memory reaches; null for any other op.
mlir::BlockArgument tensorAccessedBy(mlir::Operation *op);
/// Whether any op under `root` stores to that argument.
bool writes(mlir::Operation *root, mlir::Value tensor);
bool hasAtomicAdd(mlir::Type element);
/// Whether `tile.fetch` updates such elements.
bool hasAtomicFetch(mlir::Type element);

} // namespace raddle::tile

#include "dialects/tile/dialect.h.inc"
#include "dialects/tile/enums.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tile/types.h.inc"
#define GET_OP_CLASSES
#include "dialects/tile/ops.h.inc"
