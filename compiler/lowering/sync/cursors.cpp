#include "compiler/lowering/sync/cursors.h"

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"

#include "llvm/ADT/MapVector.h"

#include <map>

namespace raddle::lowering {
using namespace sched;
namespace {

/// Where the stages are a power of two, one register holds both, with the phase above the stage.
Slot read(Emitter &emit, Value stageVariable, Value phaseVariable, int64_t stages) {
  Int stage = emit.read(stageVariable);
  if (llvm::isPowerOf2_64(stages))
    return {stage % stages, stage / stages};
  return {stage, emit.read(phaseVariable)};
}

/// Reads a slot from the variables, and leaves the next one there.
Slot step(Emitter &emit, Value stageVariable, Value phaseVariable, int64_t stages) {
  auto [stage, phase] = read(emit, stageVariable, phaseVariable, stages);
  if (llvm::isPowerOf2_64(stages)) {
    emit.write(stageVariable, (emit.read(stageVariable) + 1) % (2 * stages));
    return {stage, phase};
  }
  Value wraps = stage == stages - 1;
  emit.write(stageVariable, emit.wrap(emit.select(wraps, emit.i32(0), stage + 1)));
  emit.write(phaseVariable, emit.wrap(emit.select(wraps, phase ^ 1, phase)));
  return {stage, phase};
}

} // namespace

Cursors::Side Cursors::sideOf(Operation *op) { return {channelOf(op), isa<AcquireOp>(op)}; }

Cursors::Cursors(Emitter &emit, RoleOp role) {
  // Two sides are in step if each stretch of straight code takes equally many slots of both.
  llvm::MapVector<Side, std::vector<int>> stretches;
  int stretch = 0;
  role->walk([&](Operation *op, const WalkStage &) {
    if (takesSlot(op))
      stretches[sideOf(op)].push_back(stretch);
    else if (containsOp(op, takesSlot))
      ++stretch;
  });
  std::map<std::pair<int64_t, std::vector<int>>, size_t> placeByRhythm;
  for (const auto &[side, taken] : stretches) {
    auto [entry, isNew] =
        placeByRhythm.try_emplace({cast<ChannelOp>(side.first).getStages(), taken}, places.size());
    if (isNew)
      places.push_back({.stage = emit.variable(), .phase = emit.variable()});
    cursors[side].place = entry->second;
  }
  role->walk([&](PollOp poll) { cursors[sideOf(poll)].polled = emit.variable(); });
}

Slot Cursors::advance(Emitter &emit, Operation *op) {
  Cursor &cursor = cursors[sideOf(op)];
  Place &place = places[cursor.place];
  if (cursor.slotsTaken == place.slots.size())
    place.slots.push_back(step(emit, place.stage, place.phase, channelOf(op).getStages()));
  return place.slots[cursor.slotsTaken++];
}

Slot Cursors::peek(Emitter &emit, Operation *op) {
  const Cursor &cursor = cursors[sideOf(op)];
  const Place &place = places[cursor.place];
  if (cursor.slotsTaken < place.slots.size())
    return place.slots[cursor.slotsTaken];
  return read(emit, place.stage, place.phase, channelOf(op).getStages());
}

SmallVector<Value> Cursors::variables() const {
  SmallVector<Value> all;
  for (const Place &place : places)
    all.append({place.stage, place.phase});
  return all;
}

} // namespace raddle::lowering
