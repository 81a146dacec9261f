// Branches, exits, failed assertions, setmaxnreg and griddepcontrol.
#include "simulator/instructions/address.h"

#include <fmt/core.h>

namespace raddle::simulator {
namespace {

const std::vector<int32_t> &takeTargets(Decoder &decoder, size_t index) {
  decoder.requireOperands(index + 1);
  decoder.ignore({"uni"});
  const ptx::Operand &label = decoder.operand(index);
  if (label.targets.empty())
    decoder.refuse("names '" + label.name + "', which isn't a label");
  return decoder.instruction.targets = label.targets;
}

Action decodeIndexedBranch(Decoder &decoder) {
  decoder.require({"idx"});
  return [targets = takeTargets(decoder, 1), index = decoder.source(0)](Warp &warp,
                                                                        LaneMask lanes) {
    const Lanes &indices = warp.registers.readDefined(index, lanes, "a branch");
    std::map<int32_t, LaneMask> takers;
    forEachLane(lanes, [&](int32_t lane) {
      if (indices[lane] >= targets.size())
        warp.fail(Fault::OutOfBounds, "a branch to target {} of {}", indices[lane], targets.size());
      takers[targets[indices[lane]]] |= 1U << lane;
    });
    for (auto [target, those] : takers)
      warp.jump(those, target);
    return Flow::Jumped;
  };
}

/// The string that a call's parameter points to.
std::string stringArgument(Warp &warp, int32_t lane, uint32_t parameter) {
  Place place;
  std::memcpy(&place.address,
              warp.local.at(World::Real, lane * warp.grid.kernel.entry.localBytes + parameter),
              sizeof place.address);
  std::string text;
  for (;; ++place.address) {
    auto next = static_cast<char>(*readableBytes(warp, place, 1, 1));
    if (next == '\0')
      return text;
    text += next;
  }
}

Action decodeCall(Decoder &decoder) {
  decoder.ignore({"uni"});
  if (decoder.operand(0).name != "__assertfail")
    decoder.refuse("may call only __assertfail");
  const ptx::Register &message = decoder.declaration(decoder.sources(1).front());
  if (message.kind != ptx::Register::Kind::LocalSymbol)
    decoder.refuse("needs its arguments in parameters");
  decoder.instruction.exit = Instruction::Exit::Abnormally;
  return [parameter = message.value](Warp &warp, LaneMask lanes) -> Flow {
    warp.fail(Fault::Trap, "{}", stringArgument(warp, std::countr_zero(lanes), parameter));
  };
}

Action decodeSetMaxRegisters(Decoder &decoder) {
  decoder.require({"sync", "aligned", "u32"});
  decoder.collective();
  int32_t direction = decoder.requireOneOf({"dec", "inc"});
  return [raise = direction == 1, count = decoder.constant(0)](Warp &warp, LaneMask) {
    const ptx::Entry &entry = warp.grid.kernel.entry;
    if (count < 24 || count > 256 || count % 8)
      warp.fail(Fault::RegisterBudget, "setmaxnreg takes a multiple of 8 from 24 to 256, not {}",
                count);
    if (!entry.requiredThreads && !entry.maxThreads && !entry.maxRegisters)
      warp.fail(Fault::RegisterBudget,
                "setmaxnreg is ignored unless the entry has .reqntid, .maxntid or .maxnreg");
    int32_t more = count - warp.registerBudget;
    if (raise ? more < 0 : more > 0)
      warp.fail(Fault::RegisterBudget, "setmaxnreg can't {} {} registers to {}",
                raise ? "raise" : "lower", warp.registerBudget, count);
    if (more > warp.cta.spareRegisters)
      return warp.waitFor([&] {
        return fmt::format(
            "registers: setmaxnreg needs {} more a thread, and the block has {} spare", more,
            warp.cta.spareRegisters);
      });
    warp.cta.spareRegisters -= more;
    warp.registerBudget = count;
    return Flow::Next;
  };
}

/// Launches run one after another here, so these only record their ordering for the race check.
Action decodeGridDependency(Decoder &decoder) {
  if (decoder.take("wait"))
    return [](Warp &warp, LaneMask) {
      warp.timeline.awaitPredecessors();
      return Flow::Next;
    };
  decoder.require({"launch_dependents"});
  return [](Warp &warp, LaneMask) {
    warp.cta.signalledEarly |= !warp.timeline.clock().grid.predecessorsDone;
    return Flow::Next;
  };
}

} // namespace

Action decodeControl(Decoder &decoder) {
  std::string_view name = decoder.name;
  if (name == "bra")
    return [target = takeTargets(decoder, 0).front()](Warp &warp, LaneMask lanes) {
      warp.jump(lanes, target);
      return Flow::Jumped;
    };
  if (name == "brx")
    return decodeIndexedBranch(decoder);
  if (name == "ret" || name == "exit") {
    decoder.ignore({"uni"});
    decoder.instruction.exit = Instruction::Exit::Normally;
    return [](Warp &warp, LaneMask lanes) {
      warp.exit(lanes);
      return Flow::Jumped;
    };
  }
  if (name == "trap") {
    decoder.instruction.exit = Instruction::Exit::Abnormally;
    return [](Warp &warp, LaneMask) -> Flow { warp.fail(Fault::Trap, "the kernel gave up"); };
  }
  if (name == "call")
    return decodeCall(decoder);
  if (name == "setmaxnreg")
    return decodeSetMaxRegisters(decoder);
  if (name == "griddepcontrol")
    return decodeGridDependency(decoder);
  // The scheduler already pauses warps at random.
  if (name == "nanosleep") {
    decoder.ignore({"u32"});
    return doNothing;
  }
  return {};
}

} // namespace raddle::simulator
