#include "runtime/verify.h"

#include "runtime/evaluate.h"

#include <algorithm>

namespace raddle::runtime {
namespace {

using Op = Expr::Op;

size_t arity(Op op) {
  if (op <= Op::ResidentCtas || op == Op::HasWorkspace || op == Op::Term)
    return 0;
  if (op == Op::Select)
    return 3;
  return op < Op::Not || op >= Op::BitAnd ? 2 : 1;
}

bool takes(Op op, std::array<bool, 3> isReal) {
  if (op >= Op::Add && op <= Op::LessEqual)
    return isReal[0] == isReal[1];
  if (op == Op::Select)
    return !isReal[0] && isReal[1] == isReal[2];
  return isReal[0] == (op == Op::ToInteger) && !isReal[1];
}

bool indexes(int64_t position, const auto &list) {
  return position >= 0 && std::cmp_less(position, list.size());
}

struct Verifier {
  const Signature &signature;
  raddle_status onFlaw;

  std::vector<bool> terms = {}; ///< Whether each of those that expressions may use is a float.

  void expect(bool holds, const char *what) const {
    if (!holds)
      throw Error(onFlaw, "kernel '" + signature.name + "' has a malformed " + what);
  }

  const Argument &argument(int64_t position, bool isTensor) const {
    expect(indexes(position, signature.arguments) &&
               signature.arguments[position].isTensor == isTensor,
           "reference to an argument");
    return signature.arguments[position];
  }

  /// Returns whether the value is a float.
  bool checkExpr(const Expr &expr) const {
    expect(expr.op <= Op::ShiftRight && expr.operands.size() == arity(expr.op), "expression");
    if (expr.op == Op::Term) {
      expect(indexes(expr.integer, terms), "reference to a term");
      return terms[expr.integer];
    }
    if (expr.op == Op::Dimension)
      expect(indexes(expr.integer, signature.dimensions), "reference to a dimension");
    if (expr.op == Op::Scalar)
      argument(expr.integer, false);
    if (expr.op == Op::Extent || expr.op == Op::Stride)
      expect(indexes(expr.axis, argument(expr.integer, true).shape), "reference to an axis");
    std::array<bool, 3> isReal{};
    std::ranges::transform(expr.operands, isReal.begin(),
                           [&](const Expr &operand) { return checkExpr(operand); });
    expect(takes(expr.op, isReal), "mix of integers and floats");
    return givesReal(expr, isReal[1], signature);
  }

  void checkInteger(const Expr &expr) const { expect(!checkExpr(expr), "integer"); }

  void check(const Argument &declared) const {
    expect(byteWidth(declared.type) != 0 && declared.access <= Access::Constant &&
               (declared.isTensor || !isPacked(declared.type)) &&
               declared.presence <= (declared.isTensor ? Presence::Absent : Presence::Required) &&
               declared.shape.size() <= (declared.isTensor ? maxRank : 0) &&
               declared.shape.size() == declared.shapeText.size(),
           "argument");
    for (const Expr &extent : declared.shape)
      checkInteger(extent);
  }

  void check(const Parameter &parameter, const Variant &variant) const {
    if (const auto *pointer = std::get_if<PointerParameter>(&parameter))
      argument(pointer->argument, true);
    if (const auto *value = std::get_if<ValueParameter>(&parameter)) {
      bool isReal = checkExpr(value->value);
      expect(value->bytes == 4 || (value->bytes == 8 && !isReal), "parameter size");
    }
    if (const auto *map = std::get_if<TensorMapParameter>(&parameter)) {
      int64_t inScratch = int64_t{map->argument} - std::ssize(signature.arguments);
      bool isScratch = indexes(inScratch, variant.scratch);
      const std::vector<Expr> &shape =
          isScratch ? variant.scratch[inScratch].extents : argument(map->argument, true).shape;
      TensorClass assumed =
          isScratch ? TensorClass{variant.scratch[inScratch].unitAxis(), Alignment::Rows}
                    : variant.guard[map->argument];
      expect(!shape.empty() && shape.size() <= maxMapRank && map->axes.size() == shape.size() &&
                 map->box.size() == shape.size() && indexes(map->remainderAxis, shape) &&
                 (map->remainderAxis == 0 || map->box[map->remainderAxis] > 0) &&
                 std::ranges::all_of(map->axes, [&](int32_t axis) { return indexes(axis, shape); }),
             "tensor map");
      expect(assumed.alignment >= Alignment::Rows && assumed.unitAxis == map->axes[0],
             "guard for a tensor map");
    }
  }

  void check(const ScratchTensor &tensor) const {
    expect(byteWidth(tensor.type) != 0 && tensor.extents.size() <= maxRank &&
               tensor.strides.size() == tensor.extents.size() &&
               (tensor.axesAfterUnit == 0 || indexes(tensor.axesAfterUnit, tensor.extents)),
           "scratch tensor");
    checkInteger(tensor.offset);
    for (size_t axis = 0; axis < tensor.extents.size(); ++axis) {
      checkInteger(tensor.extents[axis]);
      checkInteger(tensor.strides[axis]);
    }
  }

  void setTerms(const std::vector<Expr> &own) {
    terms.clear();
    for (const Expr &term : own)
      terms.push_back(checkExpr(term));
  }

  void check(const Forecast &forecast) {
    for (const Expr &condition : forecast.conditions)
      checkInteger(condition);
    setTerms(forecast.cycles);
    expect(terms.empty() || terms.back(), "forecast");
  }

  void check(const Variant &variant) {
    check(variant.forecast);
    setTerms(variant.terms);
    for (const ScratchTensor &tensor : variant.scratch)
      check(tensor);
    expect(variant.guard.size() == signature.arguments.size(), "guard");
    for (size_t i = 0; i < variant.guard.size(); ++i)
      expect(variant.guard[i] == TensorClass{.isAbsent = variant.guard[i].isAbsent} ||
                 (indexes(variant.guard[i].unitAxis, signature.arguments[i].shape) &&
                  variant.guard[i].alignment <= Alignment::Vectors),
             "guard");
    checkInteger(variant.workspaceBytes);
    for (const Step &step : variant.steps) {
      if (const auto *clear = std::get_if<ClearStep>(&step)) {
        checkInteger(clear->bytes);
        continue;
      }
      const auto &launch = std::get<LaunchStep>(step);
      expect(launch.threads > 0 && launch.clusterSize > 0 && launch.sharedBytes >= 0, "launch");
      checkInteger(launch.ctas);
      for (const Parameter &parameter : launch.parameters)
        check(parameter, variant);
    }
  }
};

} // namespace

void verify(const Signature &signature, raddle_status onFlaw) {
  Verifier verifier{signature, onFlaw};
  for (const Argument &argument : signature.arguments)
    verifier.check(argument);
  for (const Requirement &requirement : signature.requirements)
    verifier.checkInteger(requirement.condition);
}

void verify(const Variant &variant, const Signature &signature, raddle_status onFlaw) {
  Verifier{signature, onFlaw}.check(variant);
}

} // namespace raddle::runtime
