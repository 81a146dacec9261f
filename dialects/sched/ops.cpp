// Builders, verifiers and canonical forms of the sched ops.
#include "dialects/sched/ops.h"

#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;

namespace raddle::sched {
namespace {

Type withoutLayout(Type type) {
  RankedTensorType tile = tileOf(type);
  return tile ? tile.dropEncoding() : type;
}

bool hasLayout(Value tile) { return isa_and_present<LayoutAttr>(tileOf(tile).getEncoding()); }

LogicalResult verifySameTile(Operation *op, Type actual, Type expected) {
  if (withoutLayout(actual) == withoutLayout(expected))
    return success();
  return op->emitOpError() << "moves " << withoutLayout(actual) << " where "
                           << withoutLayout(expected) << " belongs";
}

LogicalResult verifyOnePerAxis(Operation *op, Value tile, ArrayRef<int64_t> entries) {
  if (std::ssize(entries) == tileOf(tile).getRank())
    return success();
  return op->emitOpError("needs one factor for each axis of its tile");
}

template <typename Op>
LogicalResult verifyAccess(Op op, Value value) {
  if (!op.getWindowOp())
    return op.emitOpError("needs the direct result of a sched.window");
  return verifySameTile(op, value.getType(), op.getWindow().getType().getContent());
}

template <typename Op>
FailureOr<BufferType> namedBuffer(Op op) {
  ChannelOp channel = op.getChannelOp();
  if (!channel || op.getIndex() >= channel.getBuffers().size())
    return op.emitOpError("names a buffer that its channel doesn't have");
  return channel.getBufferType(op.getIndex());
}

RankedTensorType partialType(Value source, int axis, bool acrossLanes, bool scattered) {
  RegisterLayout layout = scattered ? layoutOf(source).scattered(axis)
                                    : layoutOf(source).partial(axis, acrossLanes ? warpSize : 1);
  SmallVector<int64_t> shape(tileOf(source).getShape());
  shape[axis] = layout.shape()[axis];
  return withLayout(tileOf(source).clone(shape), layout);
}

/// An MMA reads its operands that are in memory, and joins the tensor cores' queue.
void addMmaEffects(Operation *mma, SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : mma->getOpOperands()) {
    if (isa<BufferType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand, SmemResource::get());
    else if (isa<ColumnsType>(operand.get().getType()))
      effects.emplace_back(MemoryEffects::Read::get(), &operand, TmemResource::get());
  }
  effects.emplace_back(MemoryEffects::Write::get(), SyncResource::get());
}

void setRange(Value value, int64_t least, int64_t greatest, SetIntRangeFn set) {
  set(value, ConstantIntRanges::fromSigned(APInt(64, least), APInt(64, greatest)));
}

} // namespace

// Roles.

void CtaIdOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn set) {
  setRange(getResult(), 0, INT32_MAX - 1, set);
}
void CtaCountOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn set) {
  setRange(getResult(), 1, INT32_MAX, set);
}
void ReplicaOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn set) {
  setRange(getResult(), 0, 7, set);
}
void RoundOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn set) {
  setRange(getResult(), 0, getCountAttr().getInt() - 1, set);
}

Rounds roundsOf(Operation *op) {
  auto marked = op->getAttrOfType<DenseI64ArrayAttr>(roundsAttribute);
  return marked && marked.size() == 2 ? Rounds{marked[0], marked[1]} : Rounds();
}

void setRounds(Operation *op, Rounds rounds) {
  op->setAttr(roundsAttribute,
              DenseI64ArrayAttr::get(op->getContext(), {rounds.run, rounds.count}));
}

LogicalResult RoleOp::verify() {
  if (getTotalWarpgroups() < 1)
    return emitOpError("needs at least one replica of one warpgroup");
  WalkResult walk = getRegion().walk([&](Operation *op) -> WalkResult {
    for (Value result : op->getResults()) {
      if (!tileOf(result) || !hasLayout(result))
        continue;
      const RegisterLayout &layout = layoutOf(result);
      // The picks of a copy are spread over just the warps that will run it.
      if (layout.threadCount() > getReplicaThreads())
        return op->emitOpError() << "spreads a tile over " << layout.threadCount()
                                 << " threads, in a replica of " << getReplicaThreads();
      if (!llvm::equal(tileOf(result).getShape(), layout.shape(), std::less_equal{}))
        return op->emitOpError("has a layout that doesn't cover its tile");
    }
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

void WorkLoopOp::build(OpBuilder &builder, OperationState &state, Value first, Value end,
                       Value step, ValueRange initArgs) {
  state.addOperands({first, end, step});
  state.addOperands(initArgs);
  state.addTypes(initArgs.getTypes());
  Block &body = state.addRegion()->emplaceBlock();
  for (Value typical : ArrayRef(state.operands).drop_front(2))
    body.addArgument(typical.getType(), state.location);
}

void NextItemOp::build(OpBuilder &, OperationState &) {}

LogicalResult WorkLoopOp::verify() {
  if (!llvm::equal(getBody()->getArgumentTypes(), getOperands().drop_front(2).getTypes()))
    return emitOpError("needs an argument for the work unit, and one for each carried value");
  return success();
}

AnyLoop AnyLoop::createLike(OpBuilder &builder, ValueRange bounds, ValueRange inits,
                            function_ref<SmallVector<Value>(ValueRange)> body) {
  OperationState state(getLoc(), (*this)->getName());
  WorkLoopOp::build(builder, state, bounds[0], bounds[1], bounds[2], inits);
  AnyLoop loop(builder.create(state));
  if (auto work = dyn_cast<WorkLoopOp>(getOperation()))
    cast<WorkLoopOp>(loop.getOperation()).getProperties() = work.getProperties();
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  SmallVector<Value> yielded = body(loop.getBody()->getArguments());
  builder.create(getLoc(), getBody()->getTerminator()->getName().getIdentifier(), yielded);
  return loop;
}

LogicalResult WarpRangeOp::verify() {
  int64_t end = getFirstWarp() + getWarps();
  auto role = (*this)->getParentOfType<RoleOp>();
  if (!role || getWarps() < 1 || end * warpSize > role.getReplicaThreads())
    return emitOpError("needs some of its replica's warps");
  return success();
}

LogicalResult SyncOp::verify() {
  return isInTurn(*this) ? emitOpError("would wait for warpgroups that don't run it") : success();
}

bool isTurn(Operation *op) {
  return isa<scf::IfOp>(op) && op->getOperand(0).getDefiningOp<InWarpgroupOp>();
}

bool isInTurn(Operation *op) {
  Operation *parent = op->getParentOp();
  return parent && (isTurn(parent) || isInTurn(parent));
}

int64_t warpsAt(Operation *op) {
  if (isInTurn(op))
    return warpgroupSize / warpSize;
  if (auto range = op->getParentOfType<WarpRangeOp>())
    return range.getWarps();
  return op->getParentOfType<RoleOp>().getReplicaThreads() / warpSize;
}

bool isElected(Operation *op) {
  auto range = op->getParentOfType<WarpRangeOp>();
  return range && range.getElected();
}

// Searches.

/// The index runs from the least start to the greatest end.
static void inferSearchRanges(Operation *search, ArrayRef<ConstantIntRanges> bounds,
                              SetIntRangeFn set) {
  const APInt &least = bounds[0].smin();
  APInt last = llvm::APIntOps::smax(least, bounds[1].smax().ssub_sat(APInt(64, 1)));
  set(search->getRegion(0).getArgument(0), ConstantIntRanges::fromSigned(least, last));
}

void FindOp::inferResultRanges(ArrayRef<ConstantIntRanges> bounds, SetIntRangeFn set) {
  inferSearchRanges(*this, bounds, set);
  set(getResult(), bounds[0].rangeUnion(bounds[1]));
}

void CountOp::inferResultRanges(ArrayRef<ConstantIntRanges> bounds, SetIntRangeFn set) {
  inferSearchRanges(*this, bounds, set);
  int64_t most = bounds[1].smax().ssub_sat(bounds[0].smin()).getSExtValue();
  setRange(getResult(), 0, std::max<int64_t>(most, 0), set);
}

// Channels.

void ChannelOp::build(OpBuilder &builder, OperationState &state, StringRef name, RoleKind filler,
                      RoleKind reader, ArrayRef<Type> buffers) {
  build(builder, state, builder.getType<ChannelType>(), name, builder.getTypeArrayAttr(buffers), 1,
        Value(), nullptr, filler, reader, 1, 0, 0, nullptr);
}

ChannelOp channelOf(Operation *op) {
  auto use = dyn_cast<ChannelUse>(op);
  return use ? use.getChannel().getDefiningOp<ChannelOp>() : nullptr;
}

std::optional<RoleKind> roleKindOf(Operation *op) {
  auto bound = dyn_cast<RoleBound>(op);
  return bound ? std::optional(bound.getRoleKind()) : std::nullopt;
}

BufferType ChannelOp::getBufferType(unsigned index) {
  return cast<BufferType>(cast<TypeAttr>(getBuffers()[index]).getValue());
}

int64_t ChannelOp::getBufferOffset(unsigned index) {
  int64_t offset = 0;
  for (; index > 0 && !llvm::is_contained(getLayers(), index); --index)
    offset += alignedBytes(getBufferType(index - 1));
  return offset;
}

int64_t ChannelOp::getSlotBytes() {
  int64_t bytes = 0;
  for (unsigned index : llvm::seq<unsigned>(getBuffers().size()))
    bytes = std::max(bytes, getBufferOffset(index) + alignedBytes(getBufferType(index)));
  return bytes;
}

LogicalResult ChannelOp::verify() {
  if (getStages() < 1 ||
      !llvm::all_of(getBuffers().getAsValueRange<TypeAttr>(), llvm::IsaPred<BufferType>))
    return emitOpError("needs at least one stage, of nothing but buffers");
  if (getRings() < 1 || getBands() % getRings() != 0)
    return emitOpError("must divide its bands evenly among its rings");
  return success();
}

LogicalResult CopyOp::verify() {
  FailureOr<BufferType> buffer = namedBuffer(*this);
  if (failed(buffer))
    return failure();
  if (getMulticast() && !(getTma() && getChannelOp().getMulticast()))
    return emitOpError("can multicast only by TMA, into a multicast channel");
  if (getTma() && getAsync())
    return emitOpError("is either by TMA or by cp.async");
  if (getPicks().size() != getPickedAxes().size() || (isIndexed() && !getAsync()))
    return emitOpError("can pick rows only by cp.async, with a tile for each picked axis");
  RankedTensorType part = tileOf(getWindow().getType().getContent()), whole = buffer->getTile();
  if ((getTma() || getAsync()) && part && part.getRank() == 2 && whole.getRank() == 2 &&
      std::cmp_less_equal(getRow() + part.getDimSize(0), whole.getDimSize(0)))
    whole = whole.clone({part.getDimSize(0), whole.getDimSize(1)});
  else if (getRow() != 0)
    return emitOpError("can fill some rows of a buffer only by TMA or cp.async, and within it");
  return verifySameTile(*this, getWindow().getType().getContent(), whole);
}

LogicalResult SmemTransposeOp::verify() {
  FailureOr<BufferType> buffer = namedBuffer(*this);
  if (failed(buffer))
    return failure();
  SharedLayout from = getSource().getType().getLayout(), to = buffer->getLayout();
  if (from.elementBytes != 1 || from.shape != to.shape || from.contiguousAxis == to.contiguousAxis)
    return emitOpError("needs two buffers of bytes with one shape and different contiguous axes");
  return verifySameTile(*this, getSource().getType(), *buffer);
}

LogicalResult PrefetchOp::verify() { return namedBuffer(*this); }

LogicalResult ReleaseOp::verify() {
  for (Value reader : getReaders()) {
    auto awaits = [&](Operation *user) {
      return isa<AwaitOp>(user) && user->getBlock() == (*this)->getBlock() &&
             user->isBeforeInBlock(*this);
    };
    if (llvm::none_of(reader.getUsers(), awaits))
      return emitOpError("frees a slot that an MMA may still read");
  }
  return success();
}

LogicalResult SmemLoadOp::verify() {
  if (!getBuffer().getDefiningOp<SlotBufferOp>())
    return emitOpError("needs the direct result of a sched.slot_buffer");
  BufferType buffer = getBuffer().getType();
  int axis = getType().getRank() == 1 ? 0 : buffer.getLayout().contiguousAxis;
  return verifySameTile(
      *this, tile::isPacked(getType().getElementType()) ? inPairs(getType(), axis) : getType(),
      buffer);
}

LogicalResult SlotBufferOp::verify() {
  FailureOr<BufferType> buffer = namedBuffer(*this);
  if (succeeded(buffer) && *buffer != getType())
    return emitOpError("has another type than its channel declares");
  return buffer;
}

// Memory.

WindowOp GlobalAccess::getWindowOp() { return getWindow().getDefiningOp<WindowOp>(); }

bool GlobalAccess::writes() { return hasEffect<MemoryEffects::Write>(*this, getWindow()); }

Type WindowOp::getElementType() { return getElementTypeOrSelf(getType().getContent()); }

ArrayRef<int64_t> WindowOp::getShape() {
  RankedTensorType tile = tileOf(getType().getContent());
  return tile ? tile.getShape() : ArrayRef<int64_t>();
}

int64_t WindowOp::getSpan(int64_t tensorAxis) {
  const int64_t *found = llvm::find(getAxes(), tensorAxis);
  return found == getAxes().end() ? 1 : getShape()[found - getAxes().begin()];
}

LogicalResult WindowOp::verify() {
  auto view = dyn_cast<tile::ViewType>(getTensor().getType());
  if (!view || !isa<BlockArgument>(getTensor()))
    return emitOpError("needs a tensor argument");
  if (std::ssize(getOffsets()) != view.getRank() || getAxes().size() != getShape().size())
    return emitOpError(
        "needs an offset for each axis of the tensor, and an axis for each of the tile");
  if (getLower().size() != getBoundedAxes().size() || getUpper().size() != getLower().size())
    return emitOpError("needs two bounds for each bounded axis");
  return success();
}

LogicalResult LoadOp::verify() { return verifyAccess(*this, getResult()); }
LogicalResult StoreOp::verify() {
  if (getPartial() && !getAdd())
    return emitOpError("can only add partial sums");
  return verifyAccess(*this, getValue());
}
LogicalResult GatherOp::verify() { return verifyAccess(*this, getResult()); }
LogicalResult ScatterOp::verify() { return verifyAccess(*this, getValue()); }
LogicalResult FetchOp::verify() { return verifyAccess(*this, getValue()); }
LogicalResult StagedStoreOp::verify() { return verifyAccess(*this, getValue()); }

LogicalResult SmemStoreOp::verify() {
  return verifySameTile(*this, getValue().getType(), getBuffer().getType());
}

int64_t alignedBytes(BufferType buffer) {
  return llvm::alignTo(buffer.getLayout().bytes(), bufferAlignment);
}

RankedTensorType inPairs(RankedTensorType tile, int axis) {
  SmallVector<int64_t> shape(tile.getShape());
  shape[axis] /= 2;
  return RankedTensorType::get(shape, pairType(tile.getContext()));
}

BufferType transposed(BufferType buffer) {
  RankedTensorType tile = buffer.getTile();
  return BufferType::get(buffer.getContext(), tile.clone({tile.getDimSize(1), tile.getDimSize(0)}),
                         buffer.getLayout().transposed());
}

void TransposeOp::build(OpBuilder &builder, OperationState &state, Value source) {
  build(builder, state, transposed(cast<BufferType>(source.getType())), source);
}

LogicalResult TransposeOp::verify() {
  if (getType() != transposed(getSource().getType()))
    return emitOpError("must exchange the axes of both the tile and its layout");
  return success();
}

LogicalResult WriteOp::verify() { return verifyOnePerAxis(*this, getValue(), getStrides()); }
LogicalResult ReadOp::verify() { return verifyOnePerAxis(*this, getResult(), getStrides()); }

// Computation.

LogicalResult MmaOp::verify() {
  RankedTensorType lhs = tileOf(getLhs()), rhs = tileOf(getRhs()), result = tileOf(getResult());
  SmallVector<int64_t> product{lhs.getShape().front(), rhs.getShape().back()};
  if (getSwapped())
    std::swap(product[0], product[1]);
  if (lhs.getRank() != 2 || lhs.getDimSize(1) != rhs.getDimSize(0) ||
      result.getShape() != ArrayRef(product))
    return emitOpError("multiplies M×K by K×N into M×N");
  if (getAcc() && tileOf(getAcc()) != result)
    return emitOpError("accumulates in place, so its accumulator and result need one type");
  return success();
}

void MmaOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  addMmaEffects(*this, effects);
}

void TmemMmaOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  addMmaEffects(*this, effects);
  effects.emplace_back(MemoryEffects::Write::get(), &getSumMutable(), TmemResource::get());
}

/// The hardware starts from zero for free.
LogicalResult MmaOp::canonicalize(MmaOp op, PatternRewriter &rewriter) {
  if (!op.getAcc() ||
      !(matchPattern(op.getAcc(), m_PosZeroFloat()) || matchPattern(op.getAcc(), m_Zero())))
    return failure();
  rewriter.modifyOpInPlace(op, [&] { op.getAccMutable().clear(); });
  return success();
}

LogicalResult TmemMmaOp::verify() {
  RankedTensorType lhs = tileOf(getLhs()), rhs = tileOf(getRhs());
  SmallVector<int64_t> product{lhs.getDimSize(0), rhs.getDimSize(1) * (getPaired() ? 2 : 1)};
  if (lhs.getDimSize(1) != rhs.getDimSize(0) || tileOf(getSum()).getShape() != ArrayRef(product))
    return emitOpError("multiplies M×K by K×N into M×N");
  return success();
}

LogicalResult ConvertOp::verify() {
  return verifySameTile(*this, getSource().getType(), getType());
}

LogicalResult ReinterpretOp::verify() {
  if (!hasLayout(getResult()) || !llvm::all_of(getSources(), hasLayout))
    return emitOpError("needs tiles with layouts");
  int64_t available = 0;
  for (Value source : getSources())
    available += layoutOf(source).valueCount();
  if (std::ssize(getPicks()) != layoutOf(getResult()).valueCount() ||
      llvm::any_of(getPicks(), [&](int32_t pick) { return pick < 0 || pick >= available; }))
    return emitOpError("must pick one source value for each value of its result");
  return success();
}

void ReinterpretOp::inferResultRanges(ArrayRef<ConstantIntRanges> sources, SetIntRangeFn set) {
  tile::inferMovedRange(getResult(), sources, set);
}

void PartialReduceOp::build(OpBuilder &builder, OperationState &state, Value source, int64_t axis,
                            tile::ReduceKind kind, bool acrossLanes, bool scattered) {
  build(builder, state, partialType(source, axis, acrossLanes, scattered), source, axis, kind,
        acrossLanes, scattered);
}

LogicalResult PartialReduceOp::verify() {
  if (!hasLayout(getSource()) || getAxis() >= tileOf(getSource()).getShape().size() ||
      (getScattered() && !getAcrossLanes()) ||
      getType() != partialType(getSource(), getAxis(), getAcrossLanes(), getScattered()))
    return emitOpError("must leave each partial result with the threads that computed it");
  return success();
}

std::pair<int64_t, int64_t> MaskOp::getExtremes() {
  int64_t least = 0, greatest = 0;
  for (auto [coefficient, extent] : llvm::zip(getCoefficients(), getType().getShape()))
    (coefficient < 0 ? least : greatest) += coefficient * (extent - 1);
  return {least, greatest};
}

SmallVector<MaskOp> conjoinedMasks(Value condition) {
  if (auto mask = condition.getDefiningOp<MaskOp>())
    return {mask};
  auto both = condition.getDefiningOp<arith::AndIOp>();
  if (!both)
    return {};
  SmallVector<MaskOp> masks = conjoinedMasks(both.getLhs()), more = conjoinedMasks(both.getRhs());
  if (masks.empty() || more.empty())
    return {};
  masks.append(more);
  return masks;
}

LogicalResult RampOp::verify() { return verifyOnePerAxis(*this, getResult(), getSlopes()); }

LogicalResult MaskOp::verify() { return verifyOnePerAxis(*this, getResult(), getCoefficients()); }

} // namespace raddle::sched
