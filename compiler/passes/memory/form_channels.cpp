// Sends each load that only an MMA needs straight to shared memory, through a channel. Loads that
// are needed at the same time share one. The result is still one sequential program. TMA can't
// transpose bytes, so those land in a channel of their own, and threads transpose them from there.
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
#include "compiler/passes/memory/buffers.h"
#include "compiler/passes/passes.h"

#include "llvm/ADT/StringExtras.h"

#include <numeric>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

enum class Carrier : uint8_t { Tma, Transposer, Threads };

/// A loaded tile on its way to a buffer.
struct Stream {
  SmallVector<WindowOp> windows; ///< Whose rows make up the tile, from the top.
  SmemStoreOp store;
  Carrier carrier = Carrier::Threads;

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
      llvm::append_range(worklist, op->getOperands());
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

/// Moves what `value` needs from later in the block to before `point`, if that changes nothing.
bool hoistBefore(Value value, Operation *point) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getBlock() != point->getBlock() || op->isBeforeInBlock(point))
    return true;
  if (op->getNumRegions() != 0 ||
      !llvm::all_of(op->getOperands(), [&](Value operand) { return hoistBefore(operand, point); }))
    return false;
  op->moveBefore(point);
  return true;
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

/// Why TMA can't put `window` where it belongs in a buffer of this layout.
StringRef obstacleTo(WindowOp window, TypedValue<BufferType> buffer, const SharedLayout &layout,
                     const PassContext &context) {
  bool isPart = isPartOf(window, buffer.getType());
  if (isPart &&
      (layout.contiguousAxis != 1 || window.getShape()[0] % SharedLayout::rowsPerAtom != 0))
    return "its parts aren't groups of eight contiguous rows";
  StringRef obstacle = tmaObstacle(window, layout.contiguousAxis, layout.swizzleBytes,
                                   context.tensors, context.target);
  for (int axis : {0, 1})
    if (obstacle.empty() && padsDepth(buffer, axis) &&
        ((isPart && axis == 0) || !endsWithTensor(window, axis)))
      obstacle = "the tile's depth must be padded with zeros";
  return obstacle;
}

/// Nothing for several windows that TMA can't copy. The consumers load and concatenate those.
std::optional<Carrier> chooseCarrier(Stream stream, const PassContext &context) {
  TypedValue<BufferType> buffer = stream.store.getBuffer();
  SharedLayout layout = buffer.getType().getLayout();
  WindowOp first = stream.first();
  bool transposes =
      layout.elementBytes == 1 && contiguousAxis(first, context.tensors) == layout.outerAxis();
  if (transposes)
    layout = landingFor(buffer.getType()).getLayout();
  for (WindowOp window : stream.windows) {
    if (StringRef obstacle = obstacleTo(window, buffer, layout, context); !obstacle.empty()) {
      remark(first.getLoc(), "load.by_threads",
             "{tensor} is copied by threads, which is slower: {reason}", nameOf(first), obstacle);
      return stream.windows.size() == 1 ? std::optional(Carrier::Threads) : std::nullopt;
    }
  }
  if (transposes) {
    remark(first.getLoc(), "load.transposed",
           "{tensor} goes to shared memory by TMA, and is transposed there, since its depth is not "
           "contiguous",
           nameOf(first));
    return Carrier::Transposer;
  }
  remark(first.getLoc(), "load.by_tma", "{tensor} goes to shared memory by TMA", nameOf(first));
  return Carrier::Tma;
}

void fill(Value channel, ArrayRef<Stream> streams, OpBuilder &builder) {
  Value free = AcquireOp::create(builder, channel.getLoc(), channel);
  for (auto [index, stream] : llvm::enumerate(streams)) {
    int64_t row = 0;
    for (WindowOp window : stream.windows)
      CopyOp::create(builder, window.getLoc(), window, channel, free, index,
                     stream.carrier != Carrier::Threads, false,
                     std::exchange(row, row + window.getShape()[0]));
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
  if (streams.front().carrier == Carrier::Transposer) {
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
  for (SmemStoreOp store : collect<SmemStoreOp>(kernel)) {
    SmallVector<LoadOp> loads = stackedLoads(store.getValue());
    if (loads.empty())
      continue;
    Stream stream{llvm::map_to_vector(loads, [](LoadOp load) { return load.getWindowOp(); }),
                  store};
    if (llvm::any_of(loads, dependsOnWrites)) {
      remark(stream.first().getLoc(), "load.not_ahead", "{tensor} can't be loaded ahead: {reason}",
             nameOf(stream.first()), "it depends on what the kernel writes");
      continue;
    }
    std::optional<Carrier> carrier = chooseCarrier(stream, context);
    if (!carrier)
      continue;
    stream.carrier = *carrier;
    if (isNeededFirst(stream)) {
      auto [entry, isNew] = firstGroup.try_emplace(
          {store->getBlock(), stream.carrier == Carrier::Transposer}, groups.size());
      auto joinsGroup = [&](WindowOp window) {
        return hoistBefore(window, groups[entry->second].front().store.getBuffer().getDefiningOp());
      };
      if (!isNew && llvm::all_of(stream.windows, joinsGroup)) {
        groups[entry->second].push_back(stream);
        continue;
      }
    }
    groups.push_back({stream});
  }
  for (SmallVector<Stream> &group : groups)
    formChannel(group, consumerOf(kernel), context.target.mma.issuer);
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
