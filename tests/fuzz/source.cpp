// Any text gives a kernel or an error, and a kernel's text in the tile dialect reads back.
#include "compiler/frontend/syntax/source.h"
#include "compiler/frontend/diagnostics.h"
#include "compiler/frontend/frontend.h"
#include "compiler/frontend/signature.h"
#include "tests/fuzz/target.h"

namespace raddle::fuzz {

bool exercise(std::string_view input) {
  // An import could name any file of this machine.
  if (llvm::StringRef(frontend::normalizeText(input)).contains("import"))
    return false;
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  frontend::DiagnosticCollector diagnostics(context);
  diagnostics.addSource("", input);
  auto parsed = frontend::parseKernel(context, {"", std::string(input)});
  require(failed(parsed) != diagnostics.errors().empty(), "just a refusal has an error");
  if (failed(parsed))
    return false;

  frontend::signatureOf(frontend::kernelOf(*parsed->module));
  std::string text;
  llvm::raw_string_ostream(text) << *parsed->module;
  require(succeeded(frontend::parseKernel(context, {"", text})) ||
              llvm::StringRef(diagnostics.errors()).contains("the limit"),
          "the dialect's text reads back");
  return true;
}

} // namespace raddle::fuzz
