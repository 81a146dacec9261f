#include "compiler/lowering/core/parameters.h"

#include "compiler/analysis/host_expr.h"
#include "dialects/sched/ops.h"

namespace raddle::lowering {
using runtime::Expr;
namespace {

constexpr int64_t tensorMapBytes = 128;
constexpr int64_t tensorMapAlignment = 64;
constexpr int64_t scratchAlignment = 256, rowAlignment = 16;

} // namespace

Expr roundUp(const Expr &value, int64_t step) {
  using enum Expr::Op;
  Expr steps =
      Expr::apply(Div, {Expr::apply(Add, {value, Expr::constant(step - 1)}), Expr::constant(step)});
  return Expr::apply(Mul, {steps, Expr::constant(step)});
}

Parameters::Parameters(Emitter &emitter, LLVM::LLVMFuncOp function, tile::KernelOp kernel)
    : emitter(emitter), function(function) {
  using enum Expr::Op;
  for (tile::ShapeOp shape : kernel.getOps<tile::ShapeOp>()) {
    unsigned argument = tile::rootOf(shape.getArgument()).getArgNumber();
    if (!kernel.isScratch(argument))
      continue;
    Type element = shape.getArgument().getType().getElementType();
    runtime::ScratchTensor &tensor = scratch[argument] = {toElementType(element), scratchEnd};
    Expr elements = Expr::constant(1);
    for (Value extent : llvm::reverse(shape.getExtents())) {
      bool isRow = tensor.extents.empty();
      tensor.extents.insert(tensor.extents.begin(), *toHostExpr(extent));
      tensor.strides.insert(tensor.strides.begin(), elements);
      // Rows of a length that isn't known start where TMA can address them.
      elements = isRow && ShapedType::isDynamic(shape.getArgument().getType().getShape().back())
                     ? roundUp(tensor.extents.front(), rowAlignment / sched::bytesOf(element))
                     : Expr::apply(Mul, {elements, tensor.extents.front()});
    }
    Expr bytes = Expr::apply(Mul, {elements, Expr::constant(sched::bytesOf(element))});
    scratchEnd = Expr::apply(
        Add, {scratchEnd, roundUp(Expr::apply(Max, {bytes, Expr::constant(1)}), scratchAlignment)});
  }
}

std::vector<runtime::ScratchTensor> Parameters::scratchTensors() const {
  auto tensors = llvm::make_second_range(scratch);
  return {tensors.begin(), tensors.end()};
}

Value Parameters::hasElements(unsigned argument) {
  using enum Expr::Op;
  if (!scratch.contains(argument))
    return {};
  Expr least = Expr::constant(1);
  for (const Expr &extent : scratch[argument].extents)
    least = Expr::apply(Min, {least, extent});
  return emitter.wrap(value(least, emitter.getI32Type())) > 0;
}

Value Parameters::find(const runtime::Parameter &parameter, Type type) {
  Block &entry = function.getBody().front();
  if (auto found = llvm::find(list, parameter); found != list.end())
    return entry.getArgument(found - list.begin());
  list.push_back(parameter);
  return entry.addArgument(type, function.getLoc());
}

Value Parameters::value(const runtime::Expr &expr, Type type) {
  return find(runtime::ValueParameter{expr, static_cast<int32_t>(type.getIntOrFloatBitWidth() / 8)},
              type);
}

Int Parameters::extent(unsigned argument, size_t axis) {
  return emitter.wrap(value(scratch.contains(argument)
                                ? scratch[argument].extents[axis]
                                : Expr::leaf(Expr::Op::Extent, argument, axis),
                            emitter.getI32Type()));
}

Int Parameters::stride(unsigned argument, size_t axis) {
  return emitter.wrap(value(scratch.contains(argument)
                                ? scratch[argument].strides[axis]
                                : Expr::leaf(Expr::Op::Stride, argument, axis),
                            emitter.getI64Type()));
}

Int Parameters::address(unsigned argument) {
  if (scratch.contains(argument))
    return emitter.wrap(find(runtime::WorkspaceParameter{}, emitter.getI64Type())) +
           emitter.wrap(value(scratch[argument].offset, emitter.getI64Type()));
  return emitter.wrap(
      find(runtime::PointerParameter{static_cast<int32_t>(argument)}, emitter.getI64Type()));
}

Value Parameters::tensorMap(const runtime::TensorMapParameter &map) {
  return find(map, emitter.getType<LLVM::LLVMPointerType>());
}

SmallVector<Value> Parameters::tensorMaps() {
  SmallVector<Value> maps;
  for (auto [parameter, argument] : llvm::zip(list, function.getBody().getArguments()))
    if (std::holds_alternative<runtime::TensorMapParameter>(parameter))
      maps.push_back(argument);
  return maps;
}

std::vector<runtime::Parameter> Parameters::finish() {
  function.setFunctionType(
      LLVM::LLVMFunctionType::get(emitter.getType<LLVM::LLVMVoidType>(),
                                  llvm::to_vector(function.getBody().getArgumentTypes())));
  auto bytes = TypeAttr::get(LLVM::LLVMArrayType::get(emitter.getI8Type(), tensorMapBytes));
  for (Value map : tensorMaps()) {
    unsigned index = cast<BlockArgument>(map).getArgNumber();
    function.setArgAttr(index, LLVM::LLVMDialect::getByValAttrName(), bytes);
    function.setArgAttr(index, LLVM::LLVMDialect::getAlignAttrName(),
                        emitter.getI64IntegerAttr(tensorMapAlignment));
    function.setArgAttr(index, NVVM::NVVMDialect::getGridConstantAttrName(), emitter.getUnitAttr());
  }
  return list;
}

} // namespace raddle::lowering
