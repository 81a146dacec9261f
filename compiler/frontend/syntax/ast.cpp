#include "compiler/frontend/syntax/ast.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle::frontend::ast {

bool Expr::mentions(StringRef name) const {
  return ((kind == Kind::Name || kind == Kind::Call) && token == name) ||
         llvm::any_of(operands, [&](const Expr &operand) { return operand.mentions(name); });
}

std::string Expr::text() const {
  SmallVector<StringRef> words;
  for (StringRef line : llvm::split(source, '\n'))
    llvm::SplitString(line.split('#').first, words);
  return llvm::join(words, " ");
}

SmallVector<StringRef> namesOf(ArrayRef<Parameter> parameters) {
  return llvm::map_to_vector(parameters, [](const Parameter &each) { return each.name.text; });
}

size_t Function::required() const {
  return llvm::count_if(parameters, [](const Parameter &each) { return !each.value; });
}

bool Statement::mentions(StringRef name) const {
  auto within = [&](const auto &parts) {
    return llvm::any_of(parts, [&](const auto &part) { return part.mentions(name); });
  };
  auto inDefault = [&](const Parameter &each) { return each.value && each.value->mentions(name); };
  bool declares = kind == Kind::Let || kind == Kind::Var;
  return (value && value->mentions(name)) || (!declares && within(targets)) || within(pins) ||
         within(llvm::map_range(iterations, std::mem_fn(&Iteration::range))) ||
         (scratch && (scratch->type.mentions(name) || within(scratch->shape))) ||
         (function && (within(function->body) || llvm::any_of(function->parameters, inDefault))) ||
         (function && function->gradient && within(function->gradient->body)) || within(body) ||
         within(otherwise);
}

bool Statement::mayJump(bool orContinue) const {
  if (kind != Kind::If)
    return kind == Kind::Break || (orContinue && kind == Kind::Continue);
  return llvm::any_of(llvm::concat<const Statement>(body, otherwise),
                      [&](const Statement &each) { return each.mayJump(orContinue); });
}

bool Statement::hasBreak() const {
  return llvm::any_of(body,
                      [](const Statement &each) { return each.mayJump(/*orContinue=*/false); });
}

} // namespace raddle::frontend::ast
