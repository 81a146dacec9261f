#include "compiler/explain/render/markup.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

namespace raddle::explain {

std::string escaped(std::string_view text) {
  std::string safe;
  llvm::raw_string_ostream out(safe);
  llvm::printHTMLEscaped(llvm::json::isUTF8(text) ? std::string(text) : llvm::json::fixUTF8(text),
                         out);
  return safe;
}

} // namespace raddle::explain
