#include "compiler/passes/remarks.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle {

std::optional<Remark> Remark::of(Diagnostic &diagnostic) {
  ArrayRef<DiagnosticArgument> parts = diagnostic.getMetadata();
  if (parts.size() != 3)
    return std::nullopt;
  return Remark{cast<StringAttr>(parts[0].getAsAttribute()),
                cast<StringAttr>(parts[1].getAsAttribute()),
                cast<DictionaryAttr>(parts[2].getAsAttribute())};
}

void emitRemark(Location location, StringRef id, StringRef pattern, ArrayRef<Attribute> values,
                int64_t slowdown) {
  constexpr int64_t mostUnannounced = 20;
  Builder builder(location.getContext());
  NamedAttrList fields;
  std::string text;
  for (Attribute value : values) {
    auto [before, rest] = pattern.split('{');
    fields.append(rest.split('}').first, value);
    pattern = rest.split('}').second;
    auto number = dyn_cast<IntegerAttr>(value);
    text +=
        before.str() + (number ? std::to_string(number.getInt()) : cast<StringAttr>(value).str());
  }
  assert(!pattern.contains('{') && "a field has no value");
  text += pattern;
  bool warns = slowdown > mostUnannounced;
  if (slowdown > 0)
    fields.append("slowdown", builder.getI64IntegerAttr(slowdown));
  if (warns)
    text += " (the loop takes about " + std::to_string(slowdown) + "% longer)";
  InFlightDiagnostic note = warns ? emitWarning(location) : mlir::emitRemark(location);
  note << Remark{id}.topic() << ": " << text;
  for (Attribute part :
       std::array<Attribute, 3>{builder.getStringAttr(id), builder.getStringAttr(text),
                                builder.getDictionaryAttr(fields)})
    note.getUnderlyingDiagnostic()->getMetadata().emplace_back(part);
}

LogicalResult reportMissed(const Knob &knob, Location location, const Twine &reason,
                           int64_t slowdown) {
  if (knob.isPinnedOn() && knob.isBinding)
    return emitError(knob.location.value_or(location))
           << "'" << knob.text() << "' can't be honoured: " << reason << ". Remove the pin";
  reportSlowPath(location, knob.name.str() + ".off", slowdown, "off: {reason}",
                 knob.isFallback      ? "with it, ptxas spills or makes the MMAs wait"
                 : knob.isPinnedOff() ? "pinned so"
                                      : reason.str());
  return success();
}

std::string shrinkAdvice(tile::KernelOp kernel, ArrayRef<int64_t> extents) {
  SmallVector<StringRef> tunable, fixed;
  auto listed = kernel->getAttrOfType<ArrayAttr>("tile.tunable");
  if (auto parameters = kernel->getAttrOfType<DictionaryAttr>("tile.parameters")) {
    for (NamedAttribute parameter : parameters) {
      auto value = dyn_cast<IntegerAttr>(parameter.getValue());
      if (!value || !llvm::is_contained(extents, value.getValue().getSExtValue()))
        continue;
      bool isTunable = listed && llvm::is_contained(listed, parameter.getName());
      (isTunable ? tunable : fixed).push_back(parameter.getName());
    }
  }
  if (tunable.empty() && fixed.empty())
    return "Choose smaller tiles";
  return "Choose a smaller " + llvm::join(tunable.empty() ? fixed : tunable, " or ");
}

} // namespace raddle
