#include "compiler/driver/shared_terms.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/model/formula.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace raddle {
namespace {

using runtime::Expr;
using enum Expr::Op;

/// A shorter expression is easier to read in place.
constexpr size_t leastNodes = 16;

std::vector<Expr *> expressionsOf(runtime::Variant &variant) {
  std::vector<Expr *> all{&variant.workspaceBytes};
  for (runtime::ScratchTensor &tensor : variant.scratch) {
    all.push_back(&tensor.offset);
    for (Expr &each : llvm::concat<Expr>(tensor.extents, tensor.strides))
      all.push_back(&each);
  }
  for (runtime::Step &step : variant.steps) {
    auto *launch = std::get_if<runtime::LaunchStep>(&step);
    all.push_back(launch ? &launch->ctas : &std::get<runtime::ClearStep>(step).bytes);
    if (launch)
      for (runtime::Parameter &parameter : launch->parameters)
        if (auto *value = std::get_if<runtime::ValueParameter>(&parameter))
          all.push_back(&value->value);
  }
  return all;
}

/// Of a leaf, or of one operator.
std::span<Expr> leavesOf(Expr &node) {
  return node.operands.empty() ? std::span(&node, 1) : std::span(node.operands);
}

size_t countNodes(const Expr &expr) {
  return 1 + llvm::sum_of(llvm::map_range(expr.operands, countNodes), size_t{0});
}

/// That leaf has another value in each step.
bool readsResidentCtas(const Expr &expr) {
  return expr.op == ResidentCtas || llvm::any_of(expr.operands, readsResidentCtas);
}

} // namespace

void shareTerms(runtime::Variant &variant) {
  std::vector<Expr *> roots = expressionsOf(variant);
  Formula formula;
  auto leaves = llvm::map_to_vector(roots, [&](const Expr *root) { return formula.add(*root); });
  // One operator each, and then the roots.
  std::vector<Expr> nodes = formula.termsFor(leaves);
  std::vector<size_t> uses(nodes.size());
  for (Expr &node : nodes)
    for (const Expr &operand : leavesOf(node))
      if (operand.op == Term)
        ++uses[operand.integer];

  for (auto [node, count] : llvm::zip(nodes, uses)) {
    for (Expr &operand : leavesOf(node))
      if (operand.op == Term)
        operand = Expr(nodes[operand.integer]);
    if (count > 1 && countNodes(node) >= leastNodes && !readsResidentCtas(node) &&
        !dependsOnRound(node))
      variant.terms.push_back(std::exchange(node, Expr::leaf(Term, std::ssize(variant.terms))));
  }
  for (auto [root, node] : llvm::zip(roots, llvm::ArrayRef(nodes).take_back(roots.size())))
    *root = node;
}

} // namespace raddle
