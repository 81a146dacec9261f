#include "compiler/passes/knobs.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle {
namespace {

constexpr std::array everyKnob{&Knobs::specialize,   &Knobs::stages,       &Knobs::consumers,
                               &Knobs::overlap,      &Knobs::pingpong,     &Knobs::persistent,
                               &Knobs::cluster,      &Knobs::reorder,      &Knobs::splitMasks,
                               &Knobs::foldScales,   &Knobs::deferSums,    &Knobs::tmaStores,
                               &Knobs::swapOperands, &Knobs::permuteDepth, &Knobs::loadAhead,
                               &Knobs::tickets,      &Knobs::repack,       &Knobs::seesaw,
                               &Knobs::split,        &Knobs::splitEvery,   &Knobs::pack};

constexpr llvm::StringLiteral pinsName = "sched.pins", locationsName = "sched.pin_locations";

DictionaryAttr dictionaryOf(Operation *op, StringRef name) {
  auto entries = op->getAttrOfType<DictionaryAttr>(name);
  return entries ? entries : DictionaryAttr::get(op->getContext());
}

LogicalResult setPin(Knob &knob, StringRef text, Location location) {
  if (knob.isSwitch()) {
    if (text != "true" && text != "false")
      return emitError(location) << "'" << knob.name << "' is true or false, not '" << text << "'";
    knob.pin = text == "true";
    return success();
  }
  int64_t count = 0;
  if (text.getAsInteger(10, count) || count < 1 || count > knob.limit)
    return emitError(location) << "'" << knob.name << "' is a count from 1 to " << knob.limit
                               << ", not '" << text << "'";
  knob.pin = count;
  return success();
}

LogicalResult setPin(Knobs &knobs, StringRef name, StringRef text, Location location) {
  for (auto member : everyKnob) {
    if (Knob &knob = knobs.*member; knob.name == name) {
      knob.location = location;
      return setPin(knob, text, location);
    }
  }
  auto names = llvm::map_range(everyKnob, [&](auto member) { return (knobs.*member).name; });
  return emitError(location) << "a schedule has no knob '" << name << "'; the knobs are "
                             << llvm::join(names, ", ");
}

std::string textOf(Attribute value) {
  if (auto string = dyn_cast<StringAttr>(value))
    return string.str();
  std::string text;
  llvm::raw_string_ostream out(text);
  value.print(out, /*elideType=*/true);
  return text;
}

} // namespace

FailureOr<Knobs> Knobs::read(Operation *scope) {
  auto kernel = cast<tile::KernelOp>(isa<tile::KernelOp>(scope) ? scope : scope->getParentOp());
  Knobs knobs;
  WalkResult walk = scope->walk([&](tile::ParallelOp parallel) -> WalkResult {
    for (NamedAttribute pin :
         parallel.getSchedule().value_or(DictionaryAttr::get(kernel.getContext())))
      if (failed(setPin(knobs, pin.getName(), textOf(pin.getValue()),
                        parallel.getPinLocation(pin.getName()))))
        return failure();
    return success();
  });
  if (walk.wasInterrupted())
    return failure();
  for (const auto &[name, text] : pinsOf(kernel)) {
    if (StringRef(name).contains('@'))
      continue;
    auto location = dictionaryOf(kernel, locationsName).getAs<LocationAttr>(name);
    if (failed(setPin(knobs, name, text, location ? Location(location) : kernel.getLoc())))
      return failure();
  }
  return knobs;
}

LogicalResult applyBlockPins(tile::KernelOp kernel) {
  auto blocks = llvm::to_vector(kernel.getOps<tile::ParallelOp>());
  Pins general;
  for (const auto &[key, text] : pinsOf(kernel)) {
    auto [name, suffix] = StringRef(key).split('@');
    size_t number = 0;
    if (name == key) {
      general[key] = text;
      continue;
    }
    if (suffix.getAsInteger(10, number) || number < 1 || number > blocks.size())
      return emitError(kernel.getLoc()) << "'" << key << "' names no parallel block; the kernel's "
                                        << "are counted from 1 to " << blocks.size();
    tile::ParallelOp block = blocks[number - 1];
    NamedAttrList schedule(block.getScheduleAttr());
    if (Knobs checked; failed(setPin(checked, name, text, kernel.getLoc())))
      return failure();
    Builder builder(kernel);
    int64_t count = 0;
    schedule.set(name, llvm::to_integer(text, count, 10)
                           ? Attribute(builder.getI64IntegerAttr(count))
                           : builder.getBoolAttr(text == "true"));
    block.setScheduleAttr(schedule.getDictionary(kernel.getContext()));
  }
  setPins(kernel, general);
  return success();
}

Pins pinsOf(tile::KernelOp kernel) {
  Pins pins;
  for (NamedAttribute pin : dictionaryOf(kernel, pinsName))
    pins[pin.getName().str()] = textOf(pin.getValue());
  return pins;
}

void setPins(tile::KernelOp kernel, const Pins &pins) {
  NamedAttrList entries;
  for (const auto &[name, text] : pins)
    entries.append(name, StringAttr::get(kernel.getContext(), text));
  kernel->removeAttr(pinsName);
  kernel->removeAttr(locationsName);
  if (!entries.empty())
    kernel->setAttr(pinsName, entries.getDictionary(kernel.getContext()));
}

LogicalResult keepSourcePins(tile::KernelOp kernel) {
  FailureOr<Knobs> knobs = Knobs::read(kernel);
  if (failed(knobs))
    return failure();
  Pins pins;
  NamedAttrList locations;
  for (auto member : everyKnob) {
    if (const Knob &knob = *knobs.*member; knob.pin) {
      pins[knob.name.str()] = knob.value();
      locations.append(knob.name, *knob.location);
    }
  }
  setPins(kernel, pins);
  if (!pins.empty())
    kernel->setAttr(locationsName, locations.getDictionary(kernel.getContext()));
  return success();
}

} // namespace raddle
