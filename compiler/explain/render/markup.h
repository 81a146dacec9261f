// Puts an author's text into HTML or SVG.
#pragma once

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace raddle::explain {

/// Safe as the text of an element, and as the value of an attribute.
inline std::string escaped(std::string_view text) {
  std::string safe;
  llvm::raw_string_ostream out(safe);
  llvm::printHTMLEscaped(llvm::json::fixUTF8(text), out);
  return safe;
}

} // namespace raddle::explain
