#include "runtime/arguments.h"

#include "runtime/describe.h"
#include "runtime/error.h"
#include "runtime/overlap.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

namespace raddle::runtime {
namespace {

using Op = Expr::Op;

constexpr int64_t maxExtent = std::numeric_limits<int32_t>::max();
/// Beyond any address space, and low enough that sums of offsets can't overflow.
constexpr int64_t maxSpanBytes = int64_t{1} << 56;

template <typename... Args>
[[noreturn]] void refuse(const Signature &signature, fmt::format_string<Args...> format,
                         Args &&...args) {
  throw Error(RADDLE_INVALID_ARGUMENT,
              signature.name + ": " + fmt::format(format, std::forward<Args>(args)...));
}

void readStrides(const Signature &signature, const int64_t *strides, Tensor &tensor) {
  if (tensor.empty()) { // Frameworks give such tensors arbitrary strides.
    tensor.strides[tensor.rank - 1] = tensor.shape[tensor.rank - 1] != 1;
    return;
  }
  __int128 elements = 1;
  for (int32_t axis = tensor.rank - 1; axis >= 0; --axis) {
    if (tensor.shape[axis] == 1)
      continue;
    __int128 stride = strides ? strides[axis] : elements;
    elements += (stride < 0 ? -stride : stride) * (tensor.shape[axis] - 1);
    if (elements * byteWidth(tensor.type) > maxSpanBytes)
      refuse(signature,
             "argument '{}' spans more than 2^56 bytes; check its shape and its strides, which "
             "count elements",
             tensor.name);
    tensor.strides[axis] = static_cast<int64_t>(stride);
  }
}

void checkPacking(const Signature &signature, const Tensor &tensor) {
  if (!isPacked(tensor.type) || tensor.empty())
    return;
  auto shape = std::span(tensor.shape).first(tensor.rank);
  auto strides = std::span(tensor.strides).first(tensor.rank);
  auto isOdd = [](int64_t number) { return number % 2 != 0; };
  auto unit = std::ranges::find(strides, 1);
  if (unit == strides.end() || isOdd(shape[unit - strides.begin()]) ||
      std::ranges::count_if(strides, isOdd) > 1)
    refuse(signature,
           "argument '{}' has shape {} and strides {}, but {} packs two elements to a byte; it "
           "needs an axis of stride 1 and even extent, and even strides along the others",
           tensor.name, shape, strides, nameOf(tensor.type));
}

void readTensor(const Signature &signature, const Argument &declared, const raddle_value &value,
                Tensor &tensor) {
  if (value.kind != RADDLE_VALUE_TENSOR)
    refuse(signature, "argument '{}' is a number, but must be a tensor ({})", declared.name,
           describe(declared));
  if (declared.presence == Presence::Absent)
    refuse(signature,
           "argument '{}' is a tensor, but the kernel was compiled without it; leave it out",
           declared.name);
  const raddle_tensor &given = value.tensor;
  auto wanted = static_cast<raddle_type>(declared.type);
  if (given.type != wanted && !(given.type == RADDLE_F32 && wanted == RADDLE_TF32))
    refuse(signature,
           "argument '{}' holds {}, but must hold {}; convert it, or compile the kernel for its "
           "type",
           declared.name, nameOf(given.type) ? nameOf(given.type) : "an unknown type",
           nameOf(declared.type));
  if (std::cmp_not_equal(given.rank, declared.shape.size()))
    refuse(signature, "argument '{}' has rank {}, but must have rank {} ({}); reshape it",
           declared.name, given.rank, declared.shape.size(), describe(declared));
  if (given.rank > 0 && !given.shape)
    refuse(signature, "argument '{}' has a null shape", declared.name);

  tensor.name = declared.name;
  tensor.access = effectOf(declared.access);
  tensor.type = declared.type;
  tensor.data = static_cast<std::byte *>(given.data);
  tensor.rank = given.rank;
  for (int32_t axis = 0; axis < given.rank; ++axis) {
    tensor.shape[axis] = given.shape[axis];
    if (given.shape[axis] < 0 || given.shape[axis] > maxExtent)
      refuse(signature, "argument '{}' has extent {} on axis {}, outside the range 0 to {}{}",
             declared.name, given.shape[axis], axis, maxExtent,
             given.shape[axis] < 0 ? "" : "; split the axis or the launch");
  }
  readStrides(signature, given.strides, tensor);
  checkPacking(signature, tensor);
}

Number readScalar(const Signature &signature, const Argument &declared, const raddle_value &value) {
  if (value.kind == RADDLE_VALUE_TENSOR)
    refuse(signature, "argument '{}' is a tensor, but must be a number ({})", declared.name,
           describe(declared));
  bool isReal = value.kind == RADDLE_VALUE_REAL;
  if (isFloat(declared.type))
    return isReal ? static_cast<float>(value.real) : static_cast<float>(value.integer);
  if (isReal)
    refuse(signature, "argument '{}' is the float {}, but must be an integer ({})", declared.name,
           value.real, describe(declared));
  if (declared.type == ElementType::Bool && value.integer != 0 && value.integer != 1)
    refuse(signature, "argument '{}' is {}, but a bool is 0 or 1", declared.name, value.integer);
  if (declared.type == ElementType::I32 && !std::in_range<int32_t>(value.integer))
    refuse(signature, "argument '{}' is {}, which doesn't fit in i32; declare it as i64",
           declared.name, value.integer);
  if (declared.type == ElementType::U32 && !std::in_range<uint32_t>(value.integer))
    refuse(signature, "argument '{}' is {}, but a u32 is from 0 to {}", declared.name,
           value.integer, std::numeric_limits<uint32_t>::max());
  return value.integer;
}

void readValue(const Signature &signature, const Argument &declared, const raddle_value &value,
               Value &bound) {
  switch (value.kind) {
  case RADDLE_VALUE_NONE:
    bound = {};
    return;
  case RADDLE_VALUE_TENSOR:
  case RADDLE_VALUE_INTEGER:
  case RADDLE_VALUE_REAL:
    if (declared.isTensor)
      readTensor(signature, declared, value, bound.emplace<Tensor>());
    else
      bound = readScalar(signature, declared, value);
    return;
  }
  refuse(signature, "argument '{}' is of no known raddle_value_kind", declared.name);
}

/// Calls `visit(position, axis, declared extent, real extent)` for the tensors that are known.
template <typename Visit>
void forEachAxis(const Signature &signature, const Bindings &bindings, Visit visit) {
  for (size_t position = 0; position < bindings.arguments.size(); ++position)
    if (const auto *tensor = std::get_if<Tensor>(&bindings.arguments[position]);
        tensor && !tensor->isAbsent)
      for (int32_t axis = 0; axis < tensor->rank; ++axis)
        visit(position, axis, signature.arguments[position].shape[axis], tensor->shape[axis]);
}

/// Binds the one unknown dimension in `expr` so that it equals `value`, if a size does that.
bool solve(const Expr &expr, int64_t value, Bindings &bindings) {
  if (expr.op == Op::Dimension) {
    if (value < 0 || value > maxExtent)
      return false;
    bindings.dimensions[expr.integer] = value;
    return true;
  }
  if (expr.op != Op::Add && expr.op != Op::Sub && expr.op != Op::Mul)
    return false;
  bool leftKnown = bindings.settles(expr.operands[0]);
  if (leftKnown == bindings.settles(expr.operands[1]))
    return false;
  const Expr &unknown = expr.operands[leftKnown ? 1 : 0];
  int64_t known = Evaluator(bindings).integer(expr.operands[leftKnown ? 0 : 1]);
  if (!std::in_range<int32_t>(known))
    return false;
  if (expr.op == Op::Add)
    return solve(unknown, value - known, bindings);
  if (expr.op == Op::Sub)
    return solve(unknown, leftKnown ? known - value : known + value, bindings);
  return known != 0 && value % known == 0 && solve(unknown, value / known, bindings);
}

/// Binds the dimensions that stand alone in a shape. Returns whether every extent is such a name or
/// a number, and matches its tensor.
bool findPlainDimensions(const Signature &signature, Bindings &bindings) {
  bool isDone = true;
  forEachAxis(signature, bindings, [&](size_t, int32_t, const Expr &expr, int64_t extent) {
    if (expr.op != Op::Dimension)
      isDone &= expr.op == Op::Integer && expr.integer == extent;
    else if (int64_t &size = bindings.dimensions[expr.integer]; size < 0)
      size = extent;
    else
      isDone &= size == extent;
  });
  return isDone;
}

void findDerivedDimensions(const Signature &signature, Bindings &bindings) {
  for (bool progress = true; std::exchange(progress, false);)
    forEachAxis(signature, bindings, [&](size_t, int32_t, const Expr &expr, int64_t extent) {
      progress |= !bindings.settles(expr) && solve(expr, extent, bindings);
    });
}

void collectInputs(const Expr &expr, std::vector<Expr> &leaves) {
  if ((expr.op == Op::Dimension || expr.op == Op::Scalar) &&
      std::ranges::find(leaves, expr) == leaves.end())
    leaves.push_back(expr);
  for (const Expr &operand : expr.operands)
    collectInputs(operand, leaves);
}

/// Such as "H = 6 from axis 2 of 'q', scale = 0.5". It cites only an axis with that extent.
std::string explain(const Signature &signature, const Bindings &bindings, const Expr &expr) {
  std::vector<Expr> leaves;
  collectInputs(expr, leaves);
  std::vector<std::string> parts;
  for (const Expr &leaf : leaves) {
    Word word = Evaluator(bindings).evaluate(leaf);
    std::string source;
    forEachAxis(signature, bindings,
                [&](size_t position, int32_t axis, const Expr &declared, int64_t extent) {
                  if (source.empty() && declared == leaf && word.bits == extent)
                    source = fmt::format(" from axis {} of '{}'", axis,
                                         signature.arguments[position].name);
                });
    std::string value = word.isReal ? fmt::to_string(word.real()) : fmt::to_string(word.bits);
    parts.push_back(fmt::format("{} = {}{}", describe(leaf, signature), value, source));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void checkExtents(const Signature &signature, const Bindings &bindings) {
  forEachAxis(signature, bindings,
              [&](size_t position, int32_t axis, const Expr &expr, int64_t extent) {
                if (!bindings.settles(expr))
                  return;
                int64_t wanted = declaredExtent(signature, bindings, position, axis);
                if (wanted == extent)
                  return;
                const Argument &declared = signature.arguments[position];
                std::string values = explain(signature, bindings, expr);
                refuse(signature, "argument '{}' has extent {} on axis {}, but '{}' needs {}{}; {}",
                       declared.name, extent, axis, describe(declared), wanted,
                       values.empty() ? "" : " (" + values + ")",
                       values.empty() ? "pass that shape, or compile the kernel for this one"
                                      : "pass tensors whose shapes agree");
              });
}

void checkAddress(const Signature &signature, const Tensor &tensor) {
  if (tensor.empty())
    return;
  if (!tensor.data)
    refuse(signature, "argument '{}' has a null address, which only an empty tensor may have",
           tensor.name);
  if (reinterpret_cast<uintptr_t>(tensor.data) % byteWidth(tensor.type) != 0)
    refuse(signature,
           "argument '{}' is at {}, but {} needs a multiple of {} bytes; copy it to aligned memory",
           tensor.name, fmt::ptr(tensor.data), nameOf(tensor.type), byteWidth(tensor.type));
}

void bindKnown(const Signature &signature, std::span<const raddle_value> values,
               std::span<const int64_t> given, Bindings &bindings) {
  checkCount(signature, values.size());
  bindings.arguments.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i)
    readValue(signature, signature.arguments[i], values[i], bindings.arguments[i]);
  bindings.dimensions.assign(signature.dimensions.size(), -1);
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i] < -1 || given[i] > maxExtent)
      refuse(signature, "dimension {} is {}, outside the range 0 to {}", signature.dimensions[i],
             given[i], maxExtent);
    bindings.dimensions[i] = given[i];
  }
  // Plain names go first, so that a mismatch is blamed on the derived extent.
  if (findPlainDimensions(signature, bindings))
    return;
  findDerivedDimensions(signature, bindings);
  checkExtents(signature, bindings);
}

/// Binds an empty tensor. A dimension that the given tensors don't settle becomes 0.
void leaveOut(const Signature &signature, size_t position, Bindings &bindings) {
  const Argument &declared = signature.arguments[position];
  if (declared.presence == Presence::Required)
    refuse(signature, "argument '{}' has no value", declared.name);
  bindings.arguments[position] = Tensor{.name = declared.name,
                                        .type = declared.type,
                                        .rank = static_cast<int32_t>(declared.shape.size()),
                                        .isAbsent = true};
  std::vector<Expr> leaves;
  for (const Expr &extent : declared.shape)
    collectInputs(extent, leaves);
  for (const Expr &leaf : leaves)
    if (leaf.op == Op::Dimension && !bindings.settles(leaf))
      bindings.dimensions[leaf.integer] = 0;
  findDerivedDimensions(signature, bindings);
  checkExtents(signature, bindings);
}

void checkSettled(const Signature &signature, const Bindings &bindings) {
  if (std::ranges::all_of(bindings.dimensions, [](int64_t size) { return size >= 0; }))
    return;
  forEachAxis(signature, bindings,
              [&](size_t position, int32_t axis, const Expr &expr, int64_t extent) {
                const Argument &declared = signature.arguments[position];
                if (!bindings.settles(expr))
                  refuse(signature,
                         "argument '{}' has extent {} on axis {}, which '{}' gives for no size; "
                         "pass a shape that fits '{}'",
                         declared.name, extent, axis, declared.shapeText[axis], describe(declared));
              });
}

} // namespace

int64_t declaredExtent(const Signature &signature, const Bindings &bindings, size_t position,
                       size_t axis) {
  const Argument &declared = signature.arguments[position];
  const Expr &expr = declared.shape[axis];
  if (!bindings.settles(expr))
    refuse(signature, "the extent '{}' of argument '{}' uses a value that isn't known",
           declared.shapeText[axis], declared.name);
  Evaluator evaluator(bindings);
  int64_t extent = evaluator.integer(expr);
  if (evaluator.dividedByZero())
    refuse(signature, "the extent '{}' of argument '{}' divides by zero with {}",
           declared.shapeText[axis], declared.name, explain(signature, bindings, expr));
  if (extent < 0 || extent > maxExtent)
    refuse(signature, "the extent '{}' of argument '{}' is {} with {}, outside the range 0 to {}",
           declared.shapeText[axis], declared.name, extent, explain(signature, bindings, expr),
           maxExtent);
  return extent;
}

std::vector<uint32_t> absentOf(const Bindings &bindings) {
  std::vector<uint32_t> positions;
  for (uint32_t i = 0; i < bindings.arguments.size(); ++i)
    if (const auto *tensor = std::get_if<Tensor>(&bindings.arguments[i]);
        tensor && tensor->isAbsent)
      positions.push_back(i);
  return positions;
}

/// With whether it divides by zero. Null if all hold.
static std::pair<const Requirement *, bool> firstUnmet(const Signature &signature,
                                                       const Bindings &bindings) {
  std::vector<uint32_t> absent = absentOf(bindings);
  for (const Requirement &requirement : signature.requirements) {
    Evaluator evaluator(bindings);
    if (requirement.absent == absent &&
        (evaluator.integer(requirement.condition) == 0 || evaluator.dividedByZero()))
      return {&requirement, evaluator.dividedByZero()};
  }
  return {};
}

bool meetsRequirements(const Signature &signature, const Bindings &bindings) {
  return !firstUnmet(signature, bindings).first;
}

void checkRequirements(const Signature &signature, const Bindings &bindings) {
  if (auto [unmet, dividesByZero] = firstUnmet(signature, bindings); unmet) {
    const Requirement &requirement = *unmet;
    std::string values = explain(signature, bindings, requirement.condition);
    // A requirement that the compiler adds starts with a quoted name, and is a phrase.
    std::string subject = requirement.text.starts_with('\'')
                              ? "the need for " + requirement.text
                              : "'requires " + requirement.text + "'";
    refuse(signature, "{} ({}) {}{}; pass arguments that meet it", subject, requirement.location,
           dividesByZero ? "divides by zero" : "doesn't hold",
           values.empty() ? "" : " with " + values);
  }
}

void checkCount(const Signature &signature, size_t arguments) {
  if (arguments != signature.arguments.size())
    refuse(signature, "got {} arguments, but takes {}: {}", arguments, signature.arguments.size(),
           describe(signature));
}

Bindings bindSome(const Signature &signature, std::span<const raddle_value> values,
                  std::span<const int64_t> given) {
  Bindings bindings;
  bindKnown(signature, values, given, bindings);
  return bindings;
}

void bindAll(const Signature &signature, std::span<const raddle_value> values, Bindings &bindings) {
  bindKnown(signature, values, {}, bindings);
  for (size_t i = 0; i < values.size(); ++i)
    if (values[i].kind == RADDLE_VALUE_NONE)
      leaveOut(signature, i, bindings);
  checkSettled(signature, bindings);
  checkRequirements(signature, bindings);
}

Bindings bindAll(const Signature &signature, std::span<const raddle_value> values) {
  Bindings bindings;
  bindAll(signature, values, bindings);
  return bindings;
}

void checkMemory(const Signature &signature, const Bindings &bindings,
                 std::span<std::byte> workspace) {
  if (workspace.size() > static_cast<size_t>(maxSpanBytes))
    refuse(signature,
           "these arguments need a workspace of more than 2^56 bytes; pass smaller ones");
  Tensor scratch{.type = ElementType::Bool,
                 .data = workspace.data(),
                 .rank = 1,
                 .shape = {static_cast<int64_t>(workspace.size())},
                 .strides = {1}};
  for (const Value &value : bindings.arguments) {
    const auto *tensor = std::get_if<Tensor>(&value);
    if (!tensor)
      continue;
    checkAddress(signature, *tensor);
    if (!workspace.empty() && overlap(*tensor, scratch))
      refuse(signature, "the workspace overlaps argument '{}'; give it memory of its own",
             tensor->name);
    if (tensor->access == Access::In)
      continue;
    if (overlapsItself(*tensor))
      refuse(signature,
             "argument '{}' is written, but its strides {} give several elements one address; "
             "pass a tensor that isn't broadcast",
             tensor->name, std::span(tensor->strides).first(tensor->rank));
    for (const Value &otherValue : bindings.arguments) {
      const auto *other = std::get_if<Tensor>(&otherValue);
      if (other && other != tensor && overlap(*tensor, *other))
        refuse(signature,
               "argument '{}' is written, and overlaps argument '{}'; give it memory of its own",
               tensor->name, other->name);
    }
  }
}

std::vector<TensorClass> classify(const Bindings &bindings) {
  std::vector<TensorClass> classes(bindings.arguments.size());
  for (size_t i = 0; i < classes.size(); ++i)
    if (const auto *tensor = std::get_if<Tensor>(&bindings.arguments[i]))
      classes[i] = classify(*tensor);
  return classes;
}

} // namespace raddle::runtime
