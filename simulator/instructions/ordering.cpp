#include "simulator/instructions/ordering.h"

#include <thread>

namespace raddle::simulator {

using Kind = GlobalAccess::Kind;

Ordering takeOrdering(Decoder &decoder, Ordering usual) {
  using enum Scope;
  // There is one device, so the system is no more than it.
  Scope scope = std::array{usual.scope, Cta, Cluster, Device, Device, Device}
      [decoder.takeOneOf({"cta", "cluster", "gpu", "gl", "sys"}) + 1];
  if (decoder.take("volatile"))
    return {Device};
  int32_t order = decoder.takeOneOf({"relaxed", "acquire", "release", "acq_rel", "sc"});
  if (order < 0)
    return {scope, usual.acquires, usual.releases};
  if (scope == None)
    decoder.refuse("needs a scope");
  return {scope, order == 1 || order >= 3, order >= 2};
}

GlobalOperation &OrderedAccess::operation() {
  if (started)
    return *started;
  Event event = warp.timeline.access(lanes);
  if (ordering.scope != Scope::None) {
    lock = std::unique_lock(warp.cluster.launch.sequences.mutex);
    if (kind != Kind::Load)
      released = warp.timeline.publish(lanes, ordering);
    changesMemory = kind == Kind::Store;
  }
  return started.emplace(warp.cluster, warp.site(), event, kind, ordering.scope,
                         warp.timeline.clock(), warp.repetition());
}

void OrderedAccess::synchronize(uint64_t address) {
  ReleaseSequences &sequences = warp.cluster.launch.sequences;
  if (kind == Kind::Load || kind == Kind::Atomic)
    warp.timeline.observe(sequences.read(address, warp), ordering);
  if (kind != Kind::Load)
    sequences.write(address, warp, /*modifies=*/kind != Kind::Store, released);
  mix(lastAddress = address);
}

std::byte *OrderedAccess::reach(int32_t lane, uint64_t address, uint32_t bytes,
                                uint32_t elementBytes) {
  checkAligned(warp, address, bytes);
  GlobalOperation &whole = operation();
  if (ordering.scope == Scope::None)
    return whole.reach(address, bytes, bytes, lane);
  // A strong vector is a strong access to each of its elements.
  for (uint64_t element = address; element < address + bytes; element += elementBytes) {
    synchronize(element);
    whole.reach(element, elementBytes, elementBytes, lane);
  }
  return reinterpret_cast<std::byte *>(address);
}

std::byte *OrderedAccess::reachSome(int32_t lane, uint64_t address, uint32_t bytes,
                                    uint32_t touched) {
  checkAligned(warp, address, bytes);
  GlobalOperation &whole = operation();
  synchronize(address);
  for (; touched; touched &= touched - 1)
    whole.reach(address + std::countr_zero(touched), 1, bytes, lane);
  return reinterpret_cast<std::byte *>(address);
}

void OrderedAccess::noteUpdate(uint64_t operand, bool changed) {
  mix(operand);
  changesMemory |= changed;
}

Flow OrderedAccess::finish() {
  if (!started)
    return Flow::Next;
  started->flush();
  Cluster &cluster = warp.cluster;
  if (ordering.scope == Scope::None) {
    if (kind == Kind::Store)
      cluster.polls.noteProgress();
    return Flow::Next;
  }
  if (changesMemory)
    cluster.launch.workers.noteChange();
  if (changesMemory || (kind != Kind::Load && kind != Kind::Atomic))
    return Flow::Next;

  mix(warp.site().statement->ptxLine);
  mix(warp.id);
  if (!cluster.polls.repeats(warp.id, fingerprint, cluster.launch.workers.changes()))
    return Flow::Next;
  lock.unlock();
  std::this_thread::yield();
  if (!cluster.polls.exhausted(warp.id))
    return Flow::Next;
  return warp.waitFor([&] { return "a change of " + warp.grid.memory.describe(lastAddress); });
}

} // namespace raddle::simulator
