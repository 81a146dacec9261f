// Checks the tile dialect's text before MLIR parses it, since that parser has no limits.
#include "compiler/frontend/verify/verify.h"

#include "compiler/frontend/syntax/source.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

/// Each op may name a location, which may name its callers.
constexpr size_t maxExpandedBytes = 64 * maxSourceBytes;

bool opensModuleOrKernel(StringRef text) {
  return text.starts_with("module") || text.starts_with("\"builtin.") ||
         text.starts_with("tile.") || text.starts_with("\"tile.");
}

bool isNameCharacter(char c) { return llvm::isAlnum(c) || StringRef("_$.").contains(c); }

StringRef skipBlanks(StringRef text) {
  while ((text = text.ltrim()).starts_with("//"))
    text = text.split('\n').second;
  return text;
}

/// A string, a name with any sigil, an arrow, or one character.
StringRef firstToken(StringRef text) {
  size_t length = text.starts_with("->") ? 2 : 1;
  if (text.front() == '"') {
    while (length < text.size() && text[length] != '"' && text[length] != '\n')
      length += text[length] == '\\' ? 2 : 1;
    ++length;
  } else if (StringRef("#!%@^").contains(text.front())) {
    length +=
        text.substr(1).take_while([](char c) { return isNameCharacter(c) || c == '-'; }).size();
  } else if (isNameCharacter(text.front())) {
    length = text.take_while(isNameCharacter).size();
  }
  return text.take_front(length);
}

/// What some text comes to with its aliases written out.
struct Expansion {
  size_t bytes = 0;
  int depth = 0;
};

} // namespace

bool isDialectText(StringRef text) {
  for (StringRef line : llvm::split(text, '\n'))
    if (line = line.ltrim(); !line.empty() && !line.starts_with("#") && !line.starts_with("//"))
      return opensModuleOrKernel(line) || line.starts_with("!");
  return false;
}

void checkDialectLimits(StringRef text, Location file) {
  llvm::StringMap<Expansion> aliases;
  Expansion ops;
  Expansion *current = &ops;
  int depth = 0;
  for (text = skipBlanks(text); !text.empty();) {
    StringRef token = firstToken(text);
    text = skipBlanks(text.substr(token.size()));
    // These recurse without brackets.
    if (token == "affine_map" || token == "affine_set")
      fail(file, "a kernel has no use for an {0}", token);
    if (depth == 0 && StringRef("#!").contains(token.front()) && text.starts_with("=")) {
      current = &aliases[token];
      continue;
    }
    if (depth == 0 && opensModuleOrKernel(token))
      current = &ops;

    depth += StringRef("([{<").contains(token) - (StringRef(")]}>").contains(token) && depth > 0);
    Expansion named = aliases.lookup(token);
    current->bytes += token.size() + named.bytes;
    current->depth = std::max(current->depth, depth + named.depth);
    if (current->depth > maxInlinedNesting)
      fail(file, "brackets are nested more than {0} deep, which is the limit", maxInlinedNesting);
    if (current->bytes > maxExpandedBytes)
      fail(file, "with its aliases written out, the text is larger than the limit of {0} MiB",
           maxExpandedBytes >> 20);
  }
}

} // namespace raddle::frontend
