#include "simulator/machine/register_file.h"

#include "simulator/machine/cluster.h"

#include <algorithm>
#include <utility>

namespace raddle::simulator {
namespace {

using Special = uint64_t (*)(const Warp &, int32_t lane);

Special findSpecial(std::string_view name) {
#define SPECIAL(value) [](const Warp &warp, int32_t lane) -> uint64_t { return value; }
  static const std::map<std::string_view, Special> specials = {
      {"%tid.x", SPECIAL(warp.index * warpSize + lane)},
      {"%ntid.x", SPECIAL(warp.grid.threads)},
      {"%ctaid.x", SPECIAL(warp.cta.id)},
      {"%nctaid.x", SPECIAL(warp.grid.ctas)},
      {"%clusterid.x", SPECIAL(warp.cta.id / warp.grid.clusterSize)},
      {"%nclusterid.x", SPECIAL(warp.grid.ctas / warp.grid.clusterSize)},
      {"%cluster_ctaid.x", SPECIAL(warp.cta.rank)},
      {"%cluster_nctaid.x", SPECIAL(warp.grid.clusterSize)},
      {"%cluster_ctarank", SPECIAL(warp.cta.rank)},
      {"%cluster_nctarank", SPECIAL(warp.grid.clusterSize)},
      {"%laneid", SPECIAL(lane)},
      {"%warpid", SPECIAL(warp.index)},
      {"%lanemask_eq", SPECIAL(uint64_t(1) << lane)},
      {"%lanemask_lt", SPECIAL(lowBits(lane))},
      {"%smid", SPECIAL(warp.cta.id % warp.grid.options.multiprocessors)},
      {"%nsmid", SPECIAL(warp.grid.options.multiprocessors)},
      {"%dynamic_smem_size", SPECIAL(warp.grid.dynamicSharedBytes)}};
  if (name.ends_with(".y") || name.ends_with(".z")) {
    // Launches are one-dimensional: the other extents are 1, and the other indices 0.
    if (!specials.contains(std::string(name.substr(0, name.size() - 1)) + "x"))
      return nullptr;
    bool extent = name.starts_with("%n") || name.starts_with("%cluster_n");
    return extent ? Special(SPECIAL(1)) : Special(SPECIAL(0));
  }
#undef SPECIAL
  auto found = specials.find(name);
  return found == specials.end() ? nullptr : found->second;
}

LaneMask differingLanes(const Lanes &a, const Lanes &b, uint64_t bits = ~uint64_t(0)) {
  LaneMask lanes = 0;
  for (int32_t lane = 0; lane < warpSize; ++lane)
    lanes |= LaneMask(((a[lane] ^ b[lane]) & bits) != 0) << lane;
  return lanes;
}

void assign(Lanes &to, const Lanes &from, LaneMask lanes, uint64_t bits) {
  if (lanes == allLanes)
    std::ranges::transform(from, to.begin(), [bits](uint64_t value) { return value & bits; });
  else
    forEachLane(lanes, [&](int32_t lane) { to[lane] = from[lane] & bits; });
}

uint64_t junkWord(World world) { return junkByte(world) * uint64_t(0x0101010101010101); }

} // namespace

bool isSpecialRegister(std::string_view name) { return findSpecial(name) != nullptr; }

RegisterFile::RegisterFile(const Warp &warp)
    : warp(warp), declarations(warp.grid.kernel.entry.registers), slots(declarations.size()) {}

RegisterFile::Slot &RegisterFile::create(RegisterId id) {
  slots[id] = std::make_unique<Slot>();
  Value &value = slots[id]->value;
  const ptx::Register &declared = declarations[id];
  switch (declared.kind) {
  case ptx::Register::Kind::Variable:
    value.real.fill(junkWord(World::Real) & lowBits(declared.bits));
    value.twin = std::make_unique<Lanes>();
    value.twin->fill(junkWord(World::Twin) & lowBits(declared.bits));
    value.origin = {Origin::Kind::Register, static_cast<uint32_t>(id)};
    break;
  case ptx::Register::Kind::Constant:
  case ptx::Register::Kind::LocalSymbol:
    value.real.fill(declared.value);
    break;
  case ptx::Register::Kind::SharedSymbol:
    value.real.fill(clusterAddress(warp.cta.rank, declared.value));
    break;
  case ptx::Register::Kind::Special:
    Special special = findSpecial(declared.name);
    for (int32_t lane = 0; lane < warpSize; ++lane)
      value.real[lane] = special(warp, lane);
    break;
  }
  return *slots[id];
}

const Lanes &RegisterFile::readDefined(RegisterId id, LaneMask lanes, const char *use) {
  const Value &value = read(id);
  if (value.origin && (differingLanes(value.real, *value.twin) & lanes))
    warp.failUninitialized(use, value.origin);
  return value.real;
}

uint64_t RegisterFile::readUniform(RegisterId id, LaneMask lanes, const char *use) {
  const Lanes &values = readDefined(id, lanes, use);
  uint64_t first = values[std::countr_zero(lanes)];
  forEachLane(lanes, [&](int32_t lane) {
    if (values[lane] != first)
      warp.fail(Fault::InvalidOperation,
                "{} must be the same in every lane, but is both {:#x} and {:#x}", use, first,
                values[lane]);
  });
  return first;
}

void RegisterFile::store(RegisterId id, LaneMask lanes, const Lanes &real, const Lanes &twin,
                         Origin origin) {
  Value &value = at(id).value;
  uint64_t bits = lowBits(declarations[id].bits);
  if (origin && !(differingLanes(real, twin, bits) & lanes))
    origin = {};
  bool keepsJunk = value.origin && lanes != allLanes;
  if (origin && !value.origin)
    value.twin = std::make_unique<Lanes>(value.real);
  if (origin || keepsJunk)
    assign(*value.twin, origin ? twin : real, lanes, bits);
  assign(value.real, real, lanes, bits);
  if (origin || !keepsJunk || value.real == *value.twin)
    value.origin = origin;
  if (!value.origin)
    value.twin.reset();
}

void RegisterFile::checkWritable(RegisterId id, LaneMask lanes, const Lanes &real,
                                 bool continuesChain) {
  Slot &slot = at(id);
  if (inFlight(slot.result) && !slot.movedAway && !continuesChain)
    failInFlight(id, "written", slot.result);
  if (inFlight(slot.operand) &&
      (differingLanes(real, slot.value.real, lowBits(declarations[id].bits)) & lanes))
    failInFlight(id, "written", slot.operand);
}

void RegisterFile::write(RegisterId id, LaneMask lanes, const Lanes &real, const Lanes &twin,
                         Origin origin) {
  if (id == ptx::noRegister)
    return;
  if (!slots[id] && lanes == allLanes)
    slots[id] = std::make_unique<Slot>(); // No lane will keep its junk.
  checkWritable(id, lanes, real, false);
  store(id, lanes, real, twin, origin);
  slots[id]->result = {};
  slots[id]->fencesAtWrite = mmaFences;
}

void RegisterFile::move(RegisterId to, RegisterId from, LaneMask lanes) {
  if (to == from || to == ptx::noRegister)
    return;
  Slot &source = at(from);
  checkWritable(to, lanes, source.value.real, inFlight(source.result));
  store(to, lanes, source.value.real, source.value.in(World::Twin), source.value.origin);
  Slot &target = at(to);
  target.result = source.result;
  target.shape = source.shape;
  target.fencesAtWrite = source.fencesAtWrite;
  target.movedAway = std::exchange(source.movedAway, true);
}

void RegisterFile::checkFenced(RegisterId id, const char *access, uint32_t fencesThen) const {
  if (mmaFences == 0)
    warp.fail(Fault::MissingFence, "no wgmma.fence comes before the warp's first MMA");
  if (mmaFences == fencesThen)
    warp.fail(Fault::MissingFence,
              "no wgmma.fence lies between a {} of {} and the MMA that uses it", access,
              declarations[id].name);
}

const Value &RegisterFile::lendOperand(RegisterId id) {
  Slot &slot = at(id);
  if (inFlight(slot.result))
    failInFlight(id, "read", slot.result);
  checkFenced(id, "write", slot.fencesAtWrite);
  slot.operand = {warp.site().statement, openGroup()};
  return slot.value;
}

const Value &RegisterFile::readAccumulator(RegisterId id, int32_t shape) {
  Slot &slot = at(id);
  if (inFlight(slot.result) && slot.shape != shape)
    failInFlight(id, "the accumulator of an MMA of another shape", slot.result);
  if (inFlight(slot.operand))
    failInFlight(id, "written", slot.operand);
  checkFenced(id, "write", slot.fencesAtWrite);
  checkFenced(id, "read", slot.fencesAtRead);
  return slot.value;
}

void RegisterFile::writeAccumulator(RegisterId id, int32_t shape, const Lanes &real,
                                    const Lanes &twin, Origin origin) {
  store(id, allLanes, real, twin, origin);
  Slot &slot = at(id);
  slot.result = {warp.site().statement, openGroup()};
  slot.shape = shape;
  slot.movedAway = false;
}

Epoch RegisterFile::awaitMmas(uint32_t pending) {
  if (committedGroups > pending)
    retiredGroups = std::max(retiredGroups, committedGroups - pending);
  return retiredGroups;
}

void RegisterFile::markLoading(RegisterId id) {
  if (id == ptx::noRegister)
    return;
  at(id).result = {warp.site().statement, openGroup()};
  at(id).movedAway = false;
}

void RegisterFile::failInFlight(RegisterId id, const char *verb, const MmaUse &use) const {
  if (warp.grid.kernel.module.architecture == ptx::Architecture::Blackwell)
    warp.fail(Fault::RegisterInFlight,
              "{} is {} before a tcgen05.wait::ld has seen through the load at {}",
              declarations[id].name, verb, warp.reporter.describe(*use.mma));
  warp.fail(Fault::RegisterInFlight,
            "{} is {} before a wgmma.wait_group has retired the {}MMA at {}", declarations[id].name,
            verb, use.group > committedGroups ? "uncommitted " : "",
            warp.reporter.describe(*use.mma));
}

} // namespace raddle::simulator
