#include "runtime/describe.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace raddle::runtime {
namespace {

using Op = Expr::Op;

struct Spelling {
  Op op;
  const char *text;
  int precedence = 0; ///< 0 for a function.
};

constexpr auto spellings = std::to_array<Spelling>({
    {Op::Or, "||", 1},
    {Op::And, "&&", 2},
    {Op::Equal, "==", 3},
    {Op::Less, "<", 3},
    {Op::LessEqual, "<=", 3},
    {Op::BitOr, "|", 4},
    {Op::BitXor, "^", 5},
    {Op::BitAnd, "&", 6},
    {Op::ShiftLeft, "<<", 7},
    {Op::ShiftRight, ">>", 7},
    {Op::Add, "+", 8},
    {Op::Sub, "-", 8},
    {Op::Mul, "*", 9},
    {Op::Div, "/", 9},
    {Op::Mod, "%", 9},
    {Op::Min, "min"},
    {Op::Max, "max"},
    {Op::Not, "!"},
    {Op::Select, "where"},
    {Op::ToReal, "f32"},
    {Op::ToInteger, "i64"},
    {Op::DivisorMultiplier, "divisor_multiplier"},
    {Op::DivisorShift, "divisor_shift"},
});
static_assert(spellings.size() == int(Op::ShiftRight) - int(Op::Add) + 1 - 2,
              "one for each operator; HasWorkspace and Term are leaves");

/// Not inlined, which keeps its locals out of each level of `print`.
[[gnu::noinline]] std::string printLeaf(const Expr &expr, const Signature &signature) {
  switch (expr.op) {
  case Op::Integer:
    return std::to_string(expr.integer);
  case Op::Real:
    return fmt::format("{}", static_cast<float>(expr.real));
  case Op::Dimension:
    return signature.dimensions[expr.integer];
  case Op::Scalar:
    return signature.arguments[expr.integer].name;
  case Op::Extent:
  case Op::Stride:
    return fmt::format("{}.{}[{}]", signature.arguments[expr.integer].name,
                       expr.op == Op::Extent ? "shape" : "stride", expr.axis);
  case Op::HasWorkspace:
    return "has_workspace";
  case Op::Term:
    return fmt::format("${}", expr.integer);
  default:
    return "resident_blocks";
  }
}

void print(std::string &out, const Expr &expr, const Signature &signature, int outerPrecedence) {
  if (expr.operands.empty()) {
    out += printLeaf(expr, signature);
    return;
  }
  auto [op, text, precedence] = *std::ranges::find(spellings, expr.op, &Spelling::op);
  bool isCall = precedence == 0, isBracketed = isCall || precedence < outerPrecedence;
  out.append(isCall ? text : "").append(isBracketed ? "(" : "");
  for (const Expr &operand : expr.operands) {
    bool isLater = &operand != &expr.operands.front();
    if (isLater)
      out.append(isCall ? "," : " ").append(isCall ? "" : text).append(" ");
    print(out, operand, signature, isCall ? 0 : precedence + isLater);
  }
  out.append(isBracketed ? ")" : "");
}

std::string describeClass(TensorClass assumed) {
  if (assumed.unitAxis < 0)
    return assumed.isAbsent ? "left out" : "any strides";
  std::string text = fmt::format("stride 1 on axis {}", assumed.unitAxis);
  if (assumed.alignment == Alignment::Rows)
    return text + "; base and other strides in multiples of 16 bytes";
  int bytes = assumed.alignment == Alignment::Vectors ? 16 : assumed.wordBytes;
  if (bytes == 0)
    return text;
  return fmt::format("{}; its length, base and other strides in multiples of {} bytes", text,
                     bytes);
}

std::string describeMapped(size_t position, const Signature &signature, const Variant &variant) {
  if (position < signature.arguments.size())
    return signature.arguments[position].name;
  const ScratchTensor &tensor = variant.scratch[position - signature.arguments.size()];
  std::vector<std::string> extents, strides;
  for (size_t axis = 0; axis < tensor.extents.size(); ++axis) {
    extents.push_back(describe(tensor.extents[axis], signature));
    strides.push_back(describe(tensor.strides[axis], signature));
  }
  return fmt::format("{}[{}] with strides [{}] at byte {} of the workspace", nameOf(tensor.type),
                     fmt::join(extents, ", "), fmt::join(strides, ", "),
                     describe(tensor.offset, signature));
}

std::string describeParameter(const Parameter &parameter, const Signature &signature,
                              const Variant &variant) {
  if (const auto *pointer = std::get_if<PointerParameter>(&parameter))
    return "8 bytes: the address of " + signature.arguments[pointer->argument].name;
  if (const auto *value = std::get_if<ValueParameter>(&parameter))
    return fmt::format("{} bytes: {}", value->bytes, describe(value->value, signature));
  if (const auto *map = std::get_if<TensorMapParameter>(&parameter))
    return fmt::format(
        "128 bytes: a tiled tensor map of {}, axes {}, box {}, swizzle {}{}",
        describeMapped(map->argument, signature, variant), map->axes, map->box, map->swizzleBytes,
        map->remainderAxis == 0
            ? ""
            : fmt::format(
                  "; along axis {} the box is the extent's remainder by it, unless that is 0",
                  map->axes[map->remainderAxis]));
  return "8 bytes: the address of the workspace, or null";
}

} // namespace

const char *nameOf(ElementType type) {
  static constexpr std::array names{"bool", "i32",  "i64",  "f32",  "tf32", "f16", "bf16", "i8",
                                    "u8",   "e4m3", "e5m2", "e2m1", "e8m0", "u32", "i4",   "u4"};
  static_assert(names.size() == size_t(ElementType::U4) + 1);
  return size_t(type) < names.size() ? names[size_t(type)] : nullptr;
}

const char *nameOf(raddle_type type) {
  return std::in_range<uint8_t>(+type) ? nameOf(static_cast<ElementType>(type)) : nullptr;
}

const char *nameOf(Op op) { return std::ranges::find(spellings, op, &Spelling::op)->text; }

std::string describe(const Expr &expr, const Signature &signature) {
  std::string text;
  print(text, expr, signature, 0);
  return text;
}

std::string describe(const Argument &argument) {
  constexpr std::array words{"", "out ", "inout ", "constant "};
  std::string text = fmt::format("{}{}: {}", words.at(static_cast<size_t>(argument.access)),
                                 argument.name, nameOf(argument.type));
  if (argument.isTensor)
    text += fmt::format("[{}]", fmt::join(argument.shapeText, ", "));
  if (argument.presence != Presence::Required)
    text += argument.presence == Presence::Optional ? " = None" : " (left out)";
  return text;
}

std::string describe(const Signature &signature) {
  std::vector<std::string> arguments;
  arguments.reserve(signature.arguments.size());
  for (const Argument &argument : signature.arguments)
    arguments.push_back(describe(argument));
  return fmt::format("{}({})", signature.name, fmt::join(arguments, ", "));
}

std::string describe(const Variant &variant, const Signature &signature) {
  std::string text = fmt::format("variant for {}: {} bytes of cubin, {} bytes of PTX\n",
                                 variant.target, variant.cubin.size(), variant.ptx.size());
  if (!variant.settings.empty())
    text += fmt::format("  built with {}\n", variant.settings);
  for (const Expr &condition : variant.forecast.conditions)
    text += fmt::format("  only where {}\n", describe(condition, signature));
  if (!variant.forecast.cycles.empty())
    text += "  taken where it is predicted to be the fastest\n";
  for (size_t i = 0; i < signature.arguments.size(); ++i)
    if (signature.arguments[i].isTensor)
      text +=
          fmt::format("  {}: {}\n", signature.arguments[i].name, describeClass(variant.guard[i]));
  for (size_t i = 0; i < variant.terms.size(); ++i)
    text += fmt::format("  ${} = {}\n", i, describe(variant.terms[i], signature));
  text += fmt::format("  workspace bytes: {}{}\n", describe(variant.workspaceBytes, signature),
                      variant.requiresWorkspace ? ", required" : "");
  for (const Step &step : variant.steps) {
    if (const auto *clear = std::get_if<ClearStep>(&step)) {
      text += fmt::format("  clear workspace bytes: {}\n", describe(clear->bytes, signature));
      continue;
    }
    const auto &launch = std::get<LaunchStep>(step);
    text += fmt::format("  launch {}: {} threads, clusters of {}, {} bytes of dynamic shared "
                        "memory\n    blocks: {}\n",
                        launch.entry, launch.threads, launch.clusterSize, launch.sharedBytes,
                        describe(launch.ctas, signature));
    if (launch.awaitsPredecessor)
      text += "    allows programmatic dependent launch\n";
    for (size_t i = 0; i < launch.parameters.size(); ++i)
      text += fmt::format("    parameter {}, {}\n", i,
                          describeParameter(launch.parameters[i], signature, variant));
  }
  return text;
}

} // namespace raddle::runtime
