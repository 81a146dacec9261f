#include "compiler/lowering/core/parameters.h"

#include "compiler/analysis/host_expr.h"
#include "dialects/sched/ops.h"

namespace raddle::lowering {
using runtime::Expr;
namespace {

constexpr int64_t tensorMapBytes = 128;
constexpr int64_t tensorMapAlignment = 64;
constexpr int64_t scratchAlignment = 256, rowAlignment = 16, lineBytes = 128;

} // namespace

Expr roundUp(const Expr &value, int64_t step) {
  using enum Expr::Op;
  Expr steps =
      Expr::apply(Div, {Expr::apply(Add, {value, Expr::constant(step - 1)}), Expr::constant(step)});
  return Expr::apply(Mul, {steps, Expr::constant(step)});
}

Parameters::Parameters(Emitter &emitter, LLVM::LLVMFuncOp function, tile::KernelOp kernel,
                       const LoweringOptions &options)
    : emitter(emitter), function(function), scratchEnd(options.counterBytes),
      ownCounters(options.ownCounters) {
  using enum Expr::Op;
  std::map<unsigned, tile::ShapeOp> shapes;
  for (tile::ShapeOp shape : kernel.getOps<tile::ShapeOp>())
    if (unsigned argument = tile::rootOf(shape.getArgument()).getArgNumber();
        kernel.isScratch(argument))
      shapes[argument] = shape;

  for (auto [argument, shape] : shapes) {
    tile::ViewType view = shape.getArgument().getType();
    int64_t element = sched::bytesOf(view.getElementType());
    auto users = shape.getArgument().getUsers();
    auto reserve = llvm::find_if(users, llvm::IsaPred<sched::ReserveOp>);
    bool isReserved = reserve != users.end();
    runtime::ScratchTensor &tensor =
        scratch[argument] = {toElementType(view.getElementType()), scratchEnd};
    for (Value extent : shape.getExtents())
      tensor.extents.push_back(*toHostExpr(extent));
    tensor.strides.assign(view.getRank(), Expr::constant(1));
    if (isReserved)
      tensor.axesAfterUnit =
          static_cast<int32_t>(view.getRank()) - 1 - options.tensors[argument].unitAxis;

    Expr elements = Expr::constant(1);
    if (int32_t unit = tensor.unitAxis(); unit >= 0) {
      elements = tensor.extents[unit];
      // Rows of a length that isn't known start where TMA can address them.
      if (isReserved || ShapedType::isDynamic(view.getShape()[unit]))
        elements = roundUp(elements, (isReserved ? lineBytes : rowAlignment) / element);
    }
    for (int64_t axis : llvm::reverse(llvm::seq(view.getRank())))
      if (axis != tensor.unitAxis())
        tensor.strides[axis] =
            std::exchange(elements, Expr::apply(Mul, {elements, tensor.extents[axis]}));
    Expr bytes = Expr::apply(Mul, {elements, Expr::constant(element)});
    bytes = roundUp(Expr::apply(Max, {bytes, Expr::constant(1)}), scratchAlignment);
    if (isReserved)
      bytes = Expr::apply(Mul, {bytes, *toHostExpr(cast<sched::ReserveOp>(*reserve).getNeeded())});
    scratchEnd = Expr::apply(Add, {scratchEnd, bytes});
  }
}

Int Parameters::counters() {
  Int workspace = emitter.wrap(find(runtime::WorkspaceParameter{}, emitter.getI64Type()));
  // A sum would take two of the producer's few registers.
  return ownCounters == Expr() ? workspace
                               : workspace + emitter.wrap(value(ownCounters, emitter.getI32Type()));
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
