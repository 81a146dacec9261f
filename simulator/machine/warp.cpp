#include "simulator/machine/warp.h"

#include "simulator/machine/cluster.h"

#include <algorithm>
#include <fmt/core.h>

namespace raddle::simulator {

Warp::Warp(Cta &cta, int32_t index)
    : cta(cta), cluster(cta.cluster), grid(cluster.grid), reporter(cluster.reporter), index(index),
      id(cta.rank * grid.warpsPerCta() + index), registers(*this),
      local(Origin::Kind::Local, size_t(grid.kernel.entry.localBytes) * warpSize),
      timeline(cluster.index, id, grid.clusterSize * grid.warpsPerCta(), cluster.copiers),
      registerBudget(registersAtEntry(grid)),
      live(lowBits(std::min(warpSize, grid.threads - index * warpSize))), paths{{0, live}} {}

bool Warp::run(int32_t budget) {
  bool progressed = false;
  for (size_t stuck = 0; budget > 0 && stuck < paths.size(); --budget) {
    if (mergePaths() || step()) {
      progressed = true;
      stuck = 0;
    } else {
      std::rotate(paths.begin(), paths.end() - 1, paths.end());
      ++stuck;
      ++budget;
    }
  }
  // Take turns, since one path may be polling for what another has yet to do.
  if (paths.size() > 1)
    std::rotate(paths.begin(), paths.end() - 1, paths.end());
  return progressed;
}

bool Warp::mergePaths() {
  if (paths.size() == 1) {
    meetings.clear();
    return false;
  }
  auto twin = std::ranges::find(paths, paths.back().pc, &Path::pc);
  if (twin == paths.end() - 1)
    return false;
  paths.back().lanes |= twin->lanes;
  paths.erase(twin);
  return true;
}

bool Warp::awaitsReconvergence() {
  const Path &path = paths.back();
  auto isHere = [&](const Path &meeting) {
    return meeting.pc == path.pc && (meeting.lanes & path.lanes);
  };
  std::erase_if(meetings, [&](const Path &meeting) {
    return isHere(meeting) && !(meeting.lanes & live & ~path.lanes);
  });
  return current->exit == Instruction::Exit::No && std::ranges::any_of(meetings, isHere);
}

bool Warp::abandonReconvergence() {
  bool any = !meetings.empty();
  meetings.clear();
  return any;
}

LaneMask Warp::guardedLanes(LaneMask lanes) {
  const ptx::Operand &guard = current->statement->guard;
  if (guard.id == ptx::noRegister)
    return lanes;
  const Lanes &values = registers.readDefined(guard.id, lanes, "a branch or a predicate");
  LaneMask taken = 0;
  for (int32_t lane = 0; lane < warpSize; ++lane)
    taken |= LaneMask(values[lane] & 1) << lane;
  return lanes & (guard.negated ? ~taken : taken);
}

LaneMask Warp::membersOf(LaneMask lanes) {
  if (current->members == ptx::noRegister)
    return live;
  const Lanes &masks = registers.readDefined(current->members, lanes, "a member mask");
  LaneMask members = 0;
  forEachLane(lanes, [&](int32_t lane) {
    if (!(masks[lane] >> lane & 1))
      fail(Fault::InvalidOperation, "lane {} isn't in its own member mask {:#x}", lane,
           masks[lane]);
    members |= masks[lane];
  });
  return members & live;
}

bool Warp::step() {
  Path path = paths.back();
  current = &grid.kernel.instructions[path.pc];
  if (!meetings.empty() && awaitsReconvergence())
    return false;

  LaneMask lanes = guardedLanes(path.lanes);
  if (lanes && current->collective) {
    LaneMask members = membersOf(lanes);
    if (LaneMask absent = members & ~path.lanes) {
      waitFor([&] { return fmt::format("its own lanes {:#010x}, which are elsewhere", absent); });
      return false;
    }
    if (members & ~lanes)
      fail(Fault::InvalidOperation, "lanes {:#010x} skip an instruction that needs them",
           members & ~lanes);
    if (members == live)
      timeline.converge();
  }

  Flow flow = lanes ? current->action(*this, lanes) : Flow::Next;
  if (flow == Flow::Next)
    ++visits[paths.back().pc++];
  if (flow == Flow::Jumped) {
    // The lanes that neither jumped nor exited fall through.
    auto rest = std::ranges::find_if(paths, [&](const Path &p) { return p.lanes == path.lanes; });
    *rest = {path.pc + 1, path.lanes & ~lanes};
    std::erase_if(paths, [](const Path &each) { return each.lanes == 0; });
  }
  return flow != Flow::Blocked;
}

void Warp::jump(LaneMask lanes, int32_t target) {
  LaneMask together =
      std::ranges::find_if(paths, [&](const Path &path) { return path.lanes & lanes; })->lanes;
  auto coversThem = [&](const Path &meeting) {
    return meeting.pc == current->reconvergence && !(together & ~meeting.lanes);
  };
  if (lanes != together && std::ranges::none_of(meetings, coversThem))
    meetings.push_back({current->reconvergence, together});
  paths.push_back({target, lanes});
}

void Warp::exit(LaneMask lanes) {
  live &= ~lanes;
  if (!live)
    cta.retire(*this);
}

std::vector<Warp::Stall> Warp::explainStall() {
  std::vector<Stall> stalls;
  for (size_t i = 0; i < paths.size(); ++i) {
    std::string reason;
    stallReason = &reason;
    step();
    stallReason = nullptr;
    stalls.push_back({site(), std::move(reason)});
    std::rotate(paths.begin(), paths.end() - 1, paths.end());
  }
  return stalls;
}

void Warp::failUninitialized(const char *use, const Origin &origin) const {
  fail(Fault::Uninitialized, "{} depends on {}", use, reporter.describe(origin));
}

} // namespace raddle::simulator
