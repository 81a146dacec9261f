#include "compiler/gradient/adjoints.h"

#include "compiler/gradient/footprint.h"
#include "compiler/gradient/tensors.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

SmallVector<Operation *> overwritersOf(Value tensor, bool startsVaried) {
  SmallVector<Operation *> overwriters;
  bool isWritten = startsVaried;
  for (tile::ParallelOp block : kernelOf(tensor).getOps<tile::ParallelOp>()) {
    SmallVector<Operation *> writes = accessesOf(tensor, block, isWrite);
    if (!writes.empty() &&
        (std::exchange(isWritten, true) || !areDisjoint(writes, /*withinItem=*/true)))
      llvm::copy_if(writes, std::back_inserter(overwriters),
                    [](Operation *write) { return !isAdd(write) && !isa<tile::FetchOp>(write); });
  }
  return overwriters;
}

} // namespace

Type gradientElementOf(Type element) {
  Builder types(element.getContext());
  return tile::isNarrow(element) ? types.getBF16Type()
         : element.isTF32()      ? types.getF32Type()
                                 : element;
}

Adjoints::Adjoints(tile::KernelOp kernel, const Activity &activity, ArrayRef<Value> inputs,
                   ArrayRef<Value> outputs) {
  for (Value argument : kernel.getBody()->getArguments())
    if (activity.isActive(argument) || llvm::is_contained(inputs, argument) ||
        llvm::is_contained(outputs, argument))
      adjoints[argument] = {argument};
  auto addArgument = [](Value tensor, const Twine &suffix, tile::Access access) {
    return addTensorLike(tensor, "d" + nameOf(tensor) + suffix, access,
                         gradientElementOf(elementOf(tensor)));
  };
  for (Value output : outputs)
    adjoints[output].given = addArgument(
        output, accessOf(output) == tile::Access::InOut ? "_out" : "", tile::Access::In);
  for (Value input : inputs)
    adjoints[input].wanted = addArgument(input, "", tile::Access::Out);

  for (auto &[tensor, adjoint] : adjoints) {
    if (!activity.isActive(tensor))
      continue;
    SmallVector<Operation *> overwriters = overwritersOf(tensor, adjoint.wanted != nullptr);
    clearing.insert_range(overwriters);
    bool changes = !overwriters.empty() ||
                   llvm::any_of(accessesOf(tensor, kernel, isRead), [&](Operation *read) {
                     return activity.isActive(read->getResult(0));
                   });
    adjoint.sum = adjoint.given && !changes
                      ? adjoint.given
                      : addTensorLike(tensor, "sum_d" + nameOf(tensor), tile::Access::Scratch,
                                      Float32Type::get(kernel.getContext()));
  }
}

} // namespace raddle::gradient
