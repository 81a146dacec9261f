#include "simulator/machine/launch_state.h"

#include "simulator/machine/cluster.h"

namespace raddle::simulator {
namespace {

std::pair<Scope, int64_t> domainOf(const Warp &warp, Scope scope) {
  return {scope, scope == Scope::Cta       ? warp.cta.id
                 : scope == Scope::Cluster ? warp.cluster.index
                                           : 0};
}

} // namespace

void ReleaseSequences::write(uint64_t address, const Warp &writer, bool modifies,
                             const ByScope &released) {
  // Every release includes the CTA's scope, so an empty one there means none.
  if (released[Scope::Cta].done.empty() && !sequences.contains(address))
    return;
  Sequence &sequence = sequences[address];
  std::pair who(writer.cta.id, writer.index);
  if (std::exchange(sequence.lastWriter, who) != who && !modifies)
    sequence.released.clear();
  for (Scope scope : strongScopes)
    if (!released[scope].done.empty())
      sequence.released[domainOf(writer, scope)].join(released[scope]);
}

ByScope ReleaseSequences::read(uint64_t address, const Warp &reader) const {
  ByScope result;
  if (auto sequence = sequences.find(address); sequence != sequences.end())
    for (const auto &released = sequence->second.released; Scope scope : strongScopes)
      if (auto found = released.find(domainOf(reader, scope)); found != released.end())
        result[scope] = found->second;
  return result;
}

void Workers::noteChange() {
  std::scoped_lock lock(mutex);
  ++changeCount;
  waiting = 0;
  wake.notify_all();
}

bool Workers::awaitChange(uint64_t seen) {
  std::unique_lock lock(mutex);
  if (changeCount != seen)
    return true;
  if (++waiting >= running)
    wake.notify_all();
  wake.wait(lock, [&] { return changeCount != seen || waiting >= running || isStopped; });
  return changeCount != seen || isStopped;
}

void Workers::leave() {
  std::scoped_lock lock(mutex);
  --running;
  wake.notify_all();
}

void Workers::stop() {
  std::scoped_lock lock(mutex);
  isStopped = true;
  wake.notify_all();
}

} // namespace raddle::simulator
