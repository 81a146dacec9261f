// Sends each load that only an MMA needs straight to shared memory, through a channel. Loads that
// are needed at the same time share one. The result is still one sequential program. TMA copies
// what it can address, and cp.async picked rows and those aligned to 4 bytes. Neither can transpose
// bytes, so those land in a channel of their own, and threads transpose them from there. A large
// gather for arithmetic gets its channel here too, while its indices can still be followed.
//
//     %a = sched.load %window             %free = sched.acquire %channel
//     %buffer = sched.alloc               sched.copy tma %window to %channel[%free][0]
//     sched.smem_store %a, %buffer      →      sched.commit %channel[%free]
//     %p = sched.mma %buffer, ...         %full = sched.wait %channel
//     sched.await %p                      %buffer = sched.slot_buffer %channel[%full][0]
//                                         %p = sched.mma %buffer, ...
//                                         sched.await %p
//                                         sched.release %channel[%full] after %p
#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/memory/buffered_loads.h"
#include "compiler/passes/memory/buffers.h"
#include "compiler/passes/memory/picked_rows.h"
#include "compiler/passes/memory/slow_loads.h"
#include "compiler/passes/passes.h"

#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

enum class Carrier : uint8_t { Tma, Async, Threads };

/// A loaded tile on its way to a buffer.
struct Stream {
  SmallVector<WindowOp> windows; ///< Whose rows make up the tile, from the top.
  SmemStoreOp store;
  Carrier carrier = Carrier::Threads;
  bool isTransposed = false;
  RowPicks picked;

  WindowOp first() const { return windows.front(); }
};

/// Whether `mma` must wait for another MMA's result, short of accumulating onto it.
bool followsAnotherMma(Operation *mma) {
  SmallVector<Value> worklist(mma->getOperands());
  llvm::DenseSet<Operation *> seen;
  while (!worklist.empty()) {
    Operation *op = worklist.pop_back_val().getDefiningOp();
    if (!op || op->getBlock() != mma->getBlock() || !seen.insert(op).second)
      continue;
    if (isa<AwaitOp>(op) && !llvm::is_contained(op->getUsers(), mma))
      return true;
    if (!isa<AwaitOp>(op))
      llvm::append_range(worklist, inputsOf(op));
  }
  return false;
}

/// Whether a stream's tile is used, all at once, by the MMAs that can start its block.
bool isNeededFirst(const Stream &stream) {
  SmemStoreOp store = stream.store;
  return llvm::all_of(usersOfMemory(store.getBuffer()), [&](Operation *user) {
    return user == store || (user->getBlock() == store->getBlock() && !followsAnotherMma(user));
  });
}

bool padsDepth(Value buffer, int axis) {
  return llvm::any_of(buffer.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<TransposeOp>(user))
      return padsDepth(user->getResult(0), 1 - axis);
    auto type = cast<BufferType>(buffer.getType());
    return isa<MmaOp>(user) && axis == (use.getOperandNumber() == 0 ? 1 : 0) &&
           type.getTile().getDimSize(axis) != type.getLayout().shape[axis];
  });
}

/// The buffer that holds the same tile along its other axis.
BufferType landingFor(Type type) {
  auto buffer = cast<BufferType>(type);
  SharedLayout layout = buffer.getLayout();
  layout.contiguousAxis = layout.outerAxis();
  layout.swizzleBytes = std::gcd(SharedLayout::widestSwizzle,
                                 layout.shape[layout.contiguousAxis] * layout.elementBytes);
  return BufferType::get(type.getContext(), buffer.getTile(), layout);
}

/// Whether a copy can fill the rows of a buffer that one of several stacked windows has.
bool isWholeAtoms(WindowOp part, const SharedLayout &layout) {
  return layout.contiguousAxis == 1 && part.getShape()[0] % SharedLayout::rowsPerAtom == 0;
}

/// Why TMA can't put `window` where it belongs in a buffer of this layout.
StringRef obstacleTo(WindowOp window, TypedValue<BufferType> buffer, const SharedLayout &layout,
                     const PassContext &context) {
  bool isPart = isPartOf(window, buffer.getType());
  if (isPart && !isWholeAtoms(window, layout))
    return "its parts aren't groups of eight contiguous rows; gather the rows instead";
  StringRef obstacle = tmaObstacle(window, layout.contiguousAxis, layout.swizzleBytes,
                                   context.tensors, context.target);
  if (obstacle.empty())
    obstacle = paddingObstacle(window, buffer.getType());
  for (int axis : {0, 1})
    if (obstacle.empty() && padsDepth(buffer, axis) &&
        ((isPart && axis == 0) || !endsWithTensor(window, axis)))
      obstacle = "the tile's depth must be padded with zeros; make it a multiple of 32 bytes";
  return obstacle;
}

/// False for picked or stacked rows that only the consumers can bring together.
bool chooseCarrier(Stream &stream, const PassContext &context) {
  TypedValue<BufferType> buffer = stream.store.getBuffer();
  SharedLayout layout = buffer.getType().getLayout();
  WindowOp first = stream.first();
  stream.isTransposed =
      layout.elementBytes == 1 && contiguousAxis(first, context.tensors) == layout.outerAxis();
  if (stream.isTransposed)
    layout = landingFor(buffer.getType()).getLayout();
  bool isPicked = !stream.picked.picks.empty();
  StringRef obstacle = isPicked ? "its rows are picked one by one" : "";
  for (WindowOp window : stream.windows)
    if (obstacle.empty())
      obstacle = obstacleTo(window, buffer, layout, context);

  int64_t bytes = asyncBytes(first, layout.contiguousAxis, context.tensors);
  auto suitsAsync = [&](WindowOp part) {
    return isWholeAtoms(part, layout) && !padsDepth(buffer, 0) &&
           asyncBytes(part, layout.contiguousAxis, context.tensors) == bytes;
  };
  if (obstacle.empty()) {
    stream.carrier = Carrier::Tma;
    if (!stream.isTransposed)
      remark(first.getLoc(), "load.by_tma", "{tensor} goes to shared memory by TMA", nameOf(first));
  } else if (bytes > 0 &&
             (stream.windows.size() == 1 || llvm::all_of(stream.windows, suitsAsync))) {
    stream.carrier = Carrier::Async;
    remark(first.getLoc(), "load.by_cp_async",
           "{tensor} goes to shared memory by cp.async, {bytes} bytes at a time: {reason}",
           nameOf(first), bytes, obstacle);
  } else if (isPicked || stream.windows.size() > 1) {
    reportNotAhead(first, stream.store, "load.not_ahead",
                   isPicked ? "its depth is not contiguous; store it transposed" : obstacle,
                   context);
    return false;
  } else {
    stream.isTransposed = false;
    reportCopiedByThreads(first, stream.store, obstacle, context);
  }
  if (stream.isTransposed)
    remark(
        first.getLoc(), "load.transposed",
        "{tensor} goes to shared memory by {engine}, and is transposed there, since its depth is "
        "not contiguous",
        nameOf(first), stream.carrier == Carrier::Tma ? "TMA" : "cp.async");
  return true;
}

/// Nothing for a tile that is computed, or that can't be loaded ahead.
std::optional<Stream> streamInto(SmemStoreOp store, RowPicker &picker, const PassContext &context) {
  Stream stream{.store = store};
  SmallVector<LoadOp> loads = stackedLoads(store.getValue());
  for (LoadOp load : loads)
    stream.windows.push_back(load.getWindowOp());
  if (llvm::any_of(loads, dependsOnWrites)) {
    reportNotAhead(stream.first(), store, "load.not_ahead",
                   "it depends on what the work item writes; write that in a block of its own",
                   context);
    return std::nullopt;
  }
  if (std::optional<PickedRows> rows = PickedRows::of(store.getValue(), context.tensors)) {
    if (!rows->obstacle.empty()) {
      reportNotAhead(rows->source.getWindowOp(), store, "load.not_ahead", rows->obstacle, context);
      return std::nullopt;
    }
    stream.picked = picker.pick(*rows);
    stream.windows = {stream.picked.window};
  }
  if (stream.windows.empty() || !chooseCarrier(stream, context))
    return std::nullopt;
  return stream;
}

void setPicks(CopyOp copy, const RowPicks &picked) {
  copy.getPicksMutable().assign(picked.picks);
  if (!picked.axes.empty())
    copy.setPickedAxes(picked.axes);
}

/// Sends a gather that feeds arithmetic in a loop of MMAs through a channel of its own.
void bufferGather(GatherOp gather, RowPicker &picker, const PassContext &context) {
  auto loop = gather->getParentOfType<scf::ForOp>();
  int64_t threads = gather->getParentOfType<RoleOp>().getReplicaThreads();
  Value matrix = gather;
  if (OpOperand *use = soleUse(matrix); use && isa<tile::ReshapeOp>(use->getOwner()))
    matrix = use->getOwner()->getResult(0);
  if (!loop || !contains<MmaOp>(loop) ||
      llvm::any_of(matrix.getUsers(), llvm::IsaPred<SmemStoreOp>) ||
      tileOf(gather).getNumElements() <= threads * context.target.heuristics.mostValuesInFlight)
    return;

  std::optional<PickedRows> rows = PickedRows::of(matrix, context.tensors);
  StringRef obstacle =
      rows ? rows->obstacle : "it is large, and no matrix of whole rows; reshape it to one";
  Type element = getElementTypeOrSelf(gather);
  BufferType buffer = rows ? bufferFor(tileOf(matrix), 1 - rows->rowAxis) : nullptr;
  if (context.knobs.loadAhead.isPinnedOff() || context.knobs.specialize.isPinnedOff())
    obstacle = "pinned so";
  else if (!typeObstacle(element).empty())
    obstacle = typeObstacle(element);
  else if (obstacle.empty() && !hasRoomFor(gather->getParentOfType<tile::KernelOp>(),
                                           2 * alignedBytes(buffer), context.target))
    obstacle = "shared memory has no room for it; choose smaller tiles";
  if (!obstacle.empty())
    return reportNotAhead(gather.getWindowOp(), gather, "load_ahead.missed", obstacle, context);

  RowPicks picked = picker.pick(*rows);
  remark(gather.getLoc(), "load_ahead.by_copy",
         "{tensor} is loaded ahead by {engine}, and read from shared memory", nameOf(picked.window),
         "cp.async");
  CopyOp copy = readThroughChannel(matrix, picked.window, buffer);
  copy.setAsync(true);
  setPicks(copy, picked);
}

void fill(Value channel, ArrayRef<Stream> streams, OpBuilder &builder) {
  Value free = AcquireOp::create(builder, channel.getLoc(), channel);
  for (auto [index, stream] : llvm::enumerate(streams)) {
    int64_t row = 0;
    for (WindowOp window : stream.windows) {
      auto copy = CopyOp::create(builder, window.getLoc(), window, channel, free, index);
      copy.setTma(stream.carrier == Carrier::Tma);
      copy.setAsync(stream.carrier == Carrier::Async);
      copy.setRow(std::exchange(row, row + window.getShape()[0]));
      setPicks(copy, stream.picked);
    }
  }
  CommitOp::create(builder, channel.getLoc(), channel, free);
}

void transpose(Value landing, Value channel, ArrayRef<Type> landed, OpBuilder &builder) {
  Location location = channel.getLoc();
  Value full = WaitOp::create(builder, location, landing);
  Value free = AcquireOp::create(builder, location, channel);
  for (auto [index, type] : llvm::enumerate(landed))
    SmemTransposeOp::create(builder, location,
                            SlotBufferOp::create(builder, location, type, landing, full, index),
                            channel, free, index);
  CommitOp::create(builder, location, channel, free);
  ReleaseOp::create(builder, location, landing, full, ValueRange());
}

void formChannel(MutableArrayRef<Stream> streams, RoleOp role, RoleKind reader) {
  OpBuilder top(role), builder(streams.front().store.getBuffer().getDefiningOp());
  Location location = streams.front().first().getLoc();
  std::string name =
      llvm::join(llvm::map_range(streams, [](const Stream &s) { return nameOf(s.first()); }), "+");
  auto types =
      llvm::map_to_vector(streams, [](Stream s) -> Type { return s.store.getBuffer().getType(); });
  ChannelOp channel;
  if (streams.front().isTransposed) {
    auto landed = llvm::to_vector_of<Type>(llvm::map_range(types, landingFor));
    Value landing = ChannelOp::create(top, location, name + ".landing", RoleKind::Loader,
                                      RoleKind::Transposer, landed);
    channel = ChannelOp::create(top, location, name, RoleKind::Transposer, reader, types);
    fill(landing, streams, builder);
    transpose(landing, channel, landed, builder);
  } else {
    channel = ChannelOp::create(top, location, name, RoleKind::Loader, reader, types);
    fill(channel, streams, builder);
  }
  readThrough(channel, llvm::map_to_vector(streams, [](const Stream &s) { return s.store; }));
}

} // namespace

LogicalResult formChannels(tile::KernelOp kernel, const PassContext &context) {
  SmallVector<SmallVector<Stream>> groups;
  std::map<std::pair<Block *, bool>, size_t> firstGroup; // By block, and whether transposed.
  RowPicker picker;
  for (SmemStoreOp store : collect<SmemStoreOp>(kernel)) {
    std::optional<Stream> found = streamInto(store, picker, context);
    if (!found)
      continue;
    Stream &stream = *found;
    if (isNeededFirst(stream)) {
      auto [entry, isNew] =
          firstGroup.try_emplace({store->getBlock(), stream.isTransposed}, groups.size());
      auto joinsGroup = [&](Value needed) {
        return hoistBefore(needed, groups[entry->second].front().store.getBuffer().getDefiningOp());
      };
      if (!isNew && llvm::all_of(stream.windows, joinsGroup) &&
          llvm::all_of(stream.picked.picks, joinsGroup)) {
        groups[entry->second].push_back(stream);
        continue;
      }
    }
    groups.push_back({stream});
  }
  for (SmallVector<Stream> &group : groups)
    formChannel(group, consumerOf(kernel), context.target.mma.issuer);
  eraseDeadOps(kernel);
  RowPicker another; // The first one's unused tiles are gone.
  for (GatherOp gather : collect<GatherOp>(kernel))
    bufferGather(gather, another, context);
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
