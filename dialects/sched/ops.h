// The sched dialect: tiles with layouts and homes, roles, channels and asynchronous MMAs.
#pragma once

#include "dialects/sched/lane_program.h"
#include "dialects/sched/register_layout.h"
#include "dialects/sched/shared_layout.h"
#include "dialects/tile/ops.h"

#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

#include "dialects/sched/dialect.h.inc"
#include "dialects/sched/enums.h.inc"

namespace raddle::sched {

class WindowOp;

struct SmemResource : mlir::SideEffects::Resource::Base<SmemResource> {
  llvm::StringRef getName() final { return "shared memory"; }
};
struct TmemResource : mlir::SideEffects::Resource::Base<TmemResource> {
  llvm::StringRef getName() final { return "TMEM"; }
};
/// The state of mbarriers and named barriers, and the queue of MMAs in flight.
struct SyncResource : mlir::SideEffects::Resource::Base<SyncResource> {
  llvm::StringRef getName() final { return "synchronization"; }
};

// NOLINTBEGIN(bugprone-crtp-constructor-accessibility): MLIR's Op derives from a trait, not the op.
/// The op stalls its threads until other threads, or the tensor cores, have done something.
template <typename Op>
class Waits : public mlir::OpTrait::TraitBase<Op, Waits> {};
/// The op treats each value of a thread by itself, like an elementwise op with extra operands.
template <typename Op>
class PerValue : public mlir::OpTrait::TraitBase<Op, PerValue> {};
// NOLINTEND(bugprone-crtp-constructor-accessibility)

} // namespace raddle::sched

#include "dialects/sched/interfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/sched/attributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/sched/types.h.inc"

#define GET_OP_CLASSES
#include "dialects/sched/ops.h.inc"

namespace raddle::sched {

/// An `scf.for` or a `sched.work_loop`, which have the same operands, arguments and results.
class AnyLoop : public mlir::LoopLikeOpInterface {
public:
  using LoopLikeOpInterface::LoopLikeOpInterface;

  mlir::Value getLowerBound() { return (*this)->getOperand(0); }
  mlir::Value getUpperBound() { return (*this)->getOperand(1); }
  mlir::Value getStep() { return (*this)->getOperand(2); }
  mlir::Block *getBody() { return &(*this)->getRegion(0).front(); }
  mlir::Value getInductionVar() { return getBody()->getArgument(0); }

  /// Builds a loop of the same kind. `body` gets its arguments, and returns what it yields.
  AnyLoop createLike(mlir::OpBuilder &builder, mlir::ValueRange bounds, mlir::ValueRange inits,
                     llvm::function_ref<llvm::SmallVector<mlir::Value>(mlir::ValueRange)> body);
};

/// Swizzles act on absolute addresses, so buffers start at multiples of this.
constexpr int64_t bufferAlignment = 1024;

/// TMEM has this many lanes. A taller tile is cut into bands of this height, stored side by side.
constexpr int64_t bandRows = 128;

/// The tile that a register tile, a place in memory or a pending result stands for; else null.
mlir::RankedTensorType tileOf(mlir::Type type);
inline mlir::RankedTensorType tileOf(mlir::Value value) { return tileOf(value.getType()); }

inline bool isInRegisters(mlir::Value value) {
  return mlir::isa<mlir::RankedTensorType, PendingType>(value.getType());
}

/// Whether a tile is a vector, a row or a column.
inline bool isLine(mlir::Value tile) {
  return llvm::is_contained(tileOf(tile).getShape(), tileOf(tile).getNumElements());
}

/// The layout of a register tile or pending result, which must have one.
const RegisterLayout &layoutOf(mlir::Type type);
inline const RegisterLayout &layoutOf(mlir::Value value) { return layoutOf(value.getType()); }

mlir::RankedTensorType withLayout(mlir::RankedTensorType tile, const RegisterLayout &layout);

/// What a buffer takes of a slot.
int64_t alignedBytes(BufferType buffer);

/// The same bytes, with the axes exchanged.
BufferType transposed(BufferType buffer);

/// The masks whose conjunction `condition` is; none if it is anything else.
llvm::SmallVector<MaskOp> conjoinedMasks(mlir::Value condition);

/// Whether `op` is a branch that one warpgroup takes; see `sched.in_warpgroup`.
bool isTurn(mlir::Operation *op);
bool isInTurn(mlir::Operation *op);
/// How many warps run `op` together: its warp range's, its turn's, or its replica's.
int64_t warpsAt(mlir::Operation *op);
/// Whether one elected thread runs `op`.
bool isElected(mlir::Operation *op);

/// How often a parallel block is launched, or the kernel that is made of it; see `tile.round`.
struct Rounds {
  int64_t run = 0; ///< Blocks that take turns have the same number, from 1.
  int64_t count = 1;
};
constexpr llvm::StringLiteral roundsAttribute = "sched.rounds";
Rounds roundsOf(mlir::Operation *op);
void setRounds(mlir::Operation *op, Rounds rounds);

/// The channel that `op` works on, or null.
ChannelOp channelOf(mlir::Operation *op);
/// The kind of role that must run `op`; nothing if any may.
std::optional<RoleKind> roleKindOf(mlir::Operation *op);

/// Stands for a byte that holds two 4-bit elements. It is no element type of the language.
inline mlir::Type pairType(mlir::MLIRContext *context) {
  return mlir::IntegerType::get(context, 8, mlir::IntegerType::Signed);
}
inline bool isPair(mlir::Type element) { return element.isSignedInteger(8); }
/// The bytes of a tile of 4-bit elements that are packed along `axis`.
mlir::RankedTensorType inPairs(mlir::RankedTensorType tile, int axis);

/// The size of an element in memory.
int64_t bytesOf(mlir::Type element);

} // namespace raddle::sched
