#include "compiler/driver/guard_negations.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace raddle {
namespace {

struct Instruction {
  explicit Instruction(StringRef line) {
    auto [first, rest] = getToken(line);
    opcode = first;
    SplitString(rest, operands, " \t,;");
  }

  bool isAny(ArrayRef<StringRef> opcodes) const { return is_contained(opcodes, opcode); }
  ArrayRef<StringRef> sources() const { return ArrayRef(operands).drop_front(); }

  StringRef opcode;
  SmallVector<StringRef, 3> operands; // The result comes first.
};

/// The registers that are terms of an operand of a minimum or a maximum.
DenseSet<StringRef> comparedTerms(ArrayRef<Instruction> kernel) {
  SetVector<StringRef> terms;
  DenseMap<StringRef, SmallVector<StringRef, 2>> termsOf;
  for (const Instruction &each : kernel) {
    if (each.isAny({"min.s32", "min.u32", "max.s32", "max.u32"}))
      terms.insert_range(each.sources());
    else if (each.isAny({"add.s32", "sub.s32", "neg.s32", "mov.b32"}))
      append_range(termsOf[each.operands.front()], each.sources());
  }
  for (size_t next = 0; next < terms.size(); ++next)
    terms.insert_range(termsOf.lookup(terms[next]));
  return {terms.begin(), terms.end()};
}

void guardKernel(StringRef text, raw_ostream &out) {
  auto lines = to_vector(split(text, '\n'));
  auto kernel = to_vector_of<Instruction, 0>(lines);
  DenseSet<StringRef> compared = comparedTerms(kernel);
  ListSeparator newline("\n");
  for (auto [line, each] : zip_equal(lines, kernel)) {
    out << newline;
    if (each.isAny({"sub.s32", "neg.s32"}) && compared.contains(each.operands.front()))
      out << formatv("\t{{ .reg .b32 t; not.b32 t, {1}; add.s32 t, t, 1; add.s32 {0}, t, {2}; }",
                     each.operands.front(), each.operands.back(),
                     each.opcode == "sub.s32" ? each.operands[1] : "0");
    else
      out << line;
  }
}

} // namespace

std::string guardNegations(StringRef ptx) {
  // Each kernel numbers its registers anew.
  constexpr StringLiteral start = "\n.visible .entry ";
  std::string guarded;
  raw_string_ostream out(guarded);
  ListSeparator separator(start);
  for (StringRef kernel : split(ptx, start)) {
    out << separator;
    guardKernel(kernel, out);
  }
  return guarded;
}

} // namespace raddle
