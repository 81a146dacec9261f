// Shuffles that stay in a warp, and scalars that are taken from tiles.
#include "compiler/lowering/core/op_lowerings.h"

#include <map>

namespace raddle::lowering {
using namespace sched;

/// Each bit that changes is one of a lane's number, or one of a value's.
void lower(Lowering &lowering, tile::ShuffleOp op) {
  Emitter &emit = lowering.emit;
  const RegisterLayout &layout = layoutOf(op);
  size_t axis = op.getAxis();
  auto clear = static_cast<int64_t>(op.getClear()), flip = static_cast<int64_t>(op.getFlip());
  int64_t laneClear = 0, laneFlip = 0, ofLanes = 0;
  for (int64_t lane = 1; lane < warpSize; lane *= 2) {
    int64_t bit = layout.threadCoordinate(lane)[axis];
    ofLanes |= bit;
    laneClear |= (clear & bit) != 0 ? lane : 0;
    laneFlip |= (flip & bit) != 0 ? lane : 0;
  }

  Registers sources = lowering.get(op.getSource()), results;
  std::map<Coordinate, Value> held;
  for (auto [index, value] : llvm::enumerate(sources))
    held[layout.valueCoordinate(index)] = value;
  int64_t extent = op.getType().getDimSize(axis);
  bool mayLeave = flip != 0 && extent % llvm::NextPowerOf2(flip) != 0;
  Int thread = lowering.threadCoordinate(layout)[axis];
  DenseMap<Value, Value> shuffled;
  for (auto [index, own] : llvm::enumerate(sources)) {
    Coordinate step = layout.valueCoordinate(index);
    Value isInside = mayLeave ? (((thread + step[axis]) & ~clear) ^ flip) < extent : Value();
    step[axis] = ((step[axis] & ~clear) ^ flip) & ~ofLanes;
    auto found = held.find(step);
    Value other = found == held.end() ? own : found->second;
    if ((laneClear | laneFlip) != 0) {
      Value &moved = shuffled[other];
      if (!moved)
        moved = laneClear == 0 ? emit.shuffle(NVVM::ShflKind::bfly, other, emit.i32(laneFlip))
                               : emit.shuffle(NVVM::ShflKind::idx, other,
                                              (lowering.role.lane & ~laneClear) ^ laneFlip);
      other = moved;
    }
    if (isInside && other.getType() != own.getType())
      other = emit.select(isInside, emit.wrap(other).i64(), emit.wrap(own).i64());
    else
      other = emit.select(isInside, other, own);
    results.push_back(other);
  }
  lowering.set(op, results);
}

/// The shuffle shows ptxas that the lanes agree, as an MMA under a branch needs.
void lower(Lowering &lowering, tile::ExtractOp op) {
  Emitter &emit = lowering.emit;
  Value value = lowering.scalar(op.getSource());
  if (op.getType().isInteger(64))
    value = emit.resize(value, lowering.registerType(op));
  lowering.set(op, {emit.shuffle(NVVM::ShflKind::idx, value, emit.i32(0))});
}

} // namespace raddle::lowering
