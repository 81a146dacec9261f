#include "compiler/frontend/diagnostics.h"

#include "compiler/frontend/syntax/source.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

StringRef nameOf(DiagnosticSeverity severity) {
  switch (severity) {
  case DiagnosticSeverity::Note:
    return "note";
  case DiagnosticSeverity::Warning:
    return "warning";
  case DiagnosticSeverity::Remark:
    return "remark";
  case DiagnosticSeverity::Error:
    break;
  }
  return "error";
}

/// The line, cut down if it is very long, over a caret at a column that counts characters from 1.
std::string underline(StringRef line, unsigned column) {
  constexpr unsigned reach = 120;
  std::string shown, margin;
  unsigned position = 0;
  for (char byte : line) {
    bool startsCharacter = (byte & 0xC0) != 0x80;
    position += startsCharacter;
    if (position + reach < column || position > column + reach)
      continue;
    bool isControl = static_cast<unsigned char>(byte) < ' ' && byte != '\t';
    shown += isControl ? '?' : byte;
    if (startsCharacter && position < column)
      margin += byte == '\t' ? '\t' : ' ';
  }
  return shown + "\n" + margin + "^\n";
}

} // namespace

std::string describe(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  if (!place)
    return "";
  if (place.getLine() == 0)
    return place.getFilename().str();
  return llvm::formatv("{0}:{1}:{2}", place.getFilename().getValue(), place.getLine(),
                       place.getColumn());
}

DiagnosticCollector::DiagnosticCollector(MLIRContext &context)
    : handler(&context, [this](Diagnostic &diagnostic) {
        bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error;
        std::string &out = isError ? errorText : remarkText;
        print(diagnostic, isError, out);
        for (const Diagnostic &note : diagnostic.getNotes())
          print(note, isError, out);
      }) {
  // The author reads source, not the ops made from it.
  context.printOpOnDiagnostic(false);
}

void DiagnosticCollector::addSource(StringRef path, StringRef text) {
  sources[displayName(path).str()] = normalizeText(text);
}

void DiagnosticCollector::print(const Diagnostic &diagnostic, bool withSource, std::string &out) {
  if (std::string place = describe(diagnostic.getLocation()); !place.empty())
    out += place + ": ";
  out += (nameOf(diagnostic.getSeverity()) + ": " + diagnostic.str() + "\n").str();
  auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>();
  if (!withSource || !place || place.getLine() == 0)
    return;
  if (StringRef line = sourceLine(place.getFilename(), place.getLine()); !line.empty())
    out += underline(line, place.getColumn());
}

StringRef DiagnosticCollector::sourceLine(StringRef path, unsigned line) {
  auto [source, isNew] = sources.try_emplace(path.str());
  if (isNew && llvm::sys::fs::is_regular_file(path))
    if (auto file = llvm::MemoryBuffer::getFile(path))
      source->second = normalizeText((*file)->getBuffer().take_front(maxSourceBytes));
  StringRef rest = source->second;
  for (; line > 1 && !rest.empty(); --line)
    rest = rest.split('\n').second;
  return rest.split('\n').first;
}

} // namespace raddle::frontend
