#include "compiler/passes/context.h"

using namespace mlir;

namespace raddle {
namespace {

constexpr llvm::StringLiteral targetName = "sched.target", tensorsName = "sched.tensors";

/// In the order of `runtime::Alignment`.
constexpr std::array<StringRef, 3> alignmentNames{"element", "rows", "vectors"};

std::vector<runtime::TensorClass> rowMajorClasses(tile::KernelOp kernel) {
  std::vector<runtime::TensorClass> classes;
  for (Type type : kernel.getBody()->getArgumentTypes()) {
    runtime::TensorClass &tensor = classes.emplace_back();
    auto view = dyn_cast<tile::ViewType>(type);
    if (!view || view.getRank() == 0)
      continue;
    tensor.unitAxis = static_cast<int32_t>(view.getRank() - 1);
    int64_t length = view.getShape().back();
    bool isPacked = tile::isPacked(view.getElementType());
    if (ShapedType::isDynamic(length)) {
      tensor.alignment = kernel.isScratch(classes.size() - 1) ? runtime::Alignment::Rows
                                                              : runtime::Alignment::Vectors;
      continue;
    }
    int64_t bytes = length * sched::bytesOf(view.getElementType()) / (isPacked ? 2 : 1);
    if (bytes % 16 == 0)
      tensor.alignment = runtime::Alignment::Vectors;
    else if (bytes % 4 == 0)
      tensor.wordBytes = bytes % 8 == 0 ? 8 : 4;
  }
  return classes;
}

Attribute toAttribute(runtime::TensorClass tensor, Builder &builder) {
  NamedAttrList fields;
  fields.append("unit_axis", builder.getI32IntegerAttr(tensor.unitAxis));
  fields.append("alignment",
                builder.getStringAttr(alignmentNames[static_cast<size_t>(tensor.alignment)]));
  if (tensor.wordBytes > 0)
    fields.append("word_bytes", builder.getI32IntegerAttr(tensor.wordBytes));
  return fields.getDictionary(builder.getContext());
}

std::optional<runtime::TensorClass> toTensorClass(Attribute attribute) {
  auto fields = dyn_cast<DictionaryAttr>(attribute);
  auto axis = fields ? fields.getAs<IntegerAttr>("unit_axis") : nullptr;
  auto name = fields ? fields.getAs<StringAttr>("alignment") : nullptr;
  const StringRef *alignment = llvm::find(alignmentNames, name ? name.getValue() : "");
  if (!axis || alignment == alignmentNames.end())
    return std::nullopt;
  auto word = fields.getAs<IntegerAttr>("word_bytes");
  return runtime::TensorClass{
      .unitAxis = static_cast<int32_t>(axis.getValue().getSExtValue()),
      .alignment = static_cast<runtime::Alignment>(alignment - alignmentNames.begin()),
      .wordBytes = static_cast<uint8_t>(word ? word.getValue().getZExtValue() : 0)};
}

} // namespace

bool isAccessedByElement(tile::KernelOp kernel, size_t position) {
  auto positions = kernel->getAttrOfType<DenseI32ArrayAttr>(byElementAttribute);
  return positions && llvm::is_contained(positions.asArrayRef(), static_cast<int32_t>(position));
}

FailureOr<Knobs> knobsOf(tile::ParallelOp block) {
  FailureOr<Knobs> knobs = Knobs::read(block);
  auto kernel = cast<tile::KernelOp>(block->getParentOp());
  if (succeeded(knobs) && block != *kernel.getOps<tile::ParallelOp>().begin())
    for (Knob *knob : {&knobs->split, &knobs->splitEvery, &knobs->pack})
      knob->isBinding = !pinsOf(kernel).contains(knob->name.str());
  return knobs;
}

runtime::TensorClass withoutAlignment(runtime::TensorClass tensor) {
  return {.unitAxis = tensor.unitAxis, .isAbsent = tensor.isAbsent};
}

void configure(tile::KernelOp kernel, StringRef target, const Pins &pins,
               ArrayRef<runtime::TensorClass> tensors) {
  std::vector<runtime::TensorClass> classes = rowMajorClasses(kernel);
  llvm::copy(tensors, classes.begin());
  kernel->setAttr(targetName, StringAttr::get(kernel.getContext(), target));
  setTensorClasses(kernel, classes);
  setPins(kernel, pins);
}

void setTensorClasses(tile::KernelOp kernel, ArrayRef<runtime::TensorClass> tensors) {
  Builder builder(kernel);
  kernel->setAttr(tensorsName, builder.getArrayAttr(llvm::map_to_vector(tensors, [&](auto tensor) {
    return toAttribute(tensor, builder);
  })));
}

std::vector<runtime::TensorClass> tensorClassesOf(tile::KernelOp kernel) {
  return contextOf(kernel)->tensors;
}

bool isConfigured(tile::KernelOp kernel) {
  return kernel->hasAttrOfType<StringAttr>(targetName) &&
         kernel->hasAttrOfType<ArrayAttr>(tensorsName);
}

FailureOr<PassContext> contextOf(tile::KernelOp kernel) {
  if (!isConfigured(kernel))
    return emitError(kernel.getLoc()) << "the kernel needs '" << targetName << "' and '"
                                      << tensorsName << "'; run --configure first";
  StringRef name = kernel->getAttrOfType<StringAttr>(targetName);
  const Target *target = findTarget(name);
  if (!target)
    return emitError(kernel.getLoc(), unknownTargetMessage(name));
  FailureOr<Knobs> knobs = Knobs::read(kernel);
  if (failed(knobs))
    return failure();
  auto fallsBack = [&](StringRef fallback) {
    auto names = kernel->getAttrOfType<ArrayAttr>(fallback);
    return names && llvm::is_contained(names, kernel.getSymNameAttr());
  };
  PassContext context{*target, *knobs, rowMajorClasses(kernel), fallsBack(spilledFallback)};
  for (auto [tensor, given] :
       llvm::zip(context.tensors, kernel->getAttrOfType<ArrayAttr>(tensorsName))) {
    std::optional<runtime::TensorClass> actual = toTensorClass(given);
    if (!actual)
      return emitError(kernel.getLoc()) << given << " is no tensor class";
    // A pin must not stop a kernel from running on tensors that TMA can't address.
    if (std::exchange(tensor, *actual) != *actual)
      for (Knob *knob :
           {&context.knobs.cluster, &context.knobs.tmaStores, &context.knobs.loadAhead})
        knob->isBinding = false;
  }
  for (auto [position, tensor] : llvm::enumerate(context.tensors))
    if (isAccessedByElement(kernel, position))
      tensor = withoutAlignment(tensor);
  if (fallsBack(noOverlapFallback))
    context.knobs.overlap.disable();
  // The order of a sum would otherwise follow from how the tensors are aligned.
  if (Knob &knob = context.knobs.permuteDepth; kernel.isInvariant() && !knob.pin)
    knob.pin = false;
  return context;
}

} // namespace raddle
