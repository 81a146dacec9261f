#include "compiler/frontend/syntax/source.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/JSON.h"

#include <cstdio>
#include <memory>

using namespace mlir;

namespace raddle::frontend {

mlir::LogicalResult report(const SourceError &error) {
  mlir::InFlightDiagnostic diagnostic = mlir::emitError(error.location, error.message);
  for (const SourceError::Note &note : error.notes)
    diagnostic.attachNote(note.location) << note.message;
  return diagnostic;
}

std::string suggestion(StringRef name, ArrayRef<StringRef> candidates) {
  constexpr size_t longestTypo = 64; // Comparing two names takes the product of their lengths.
  if (name.size() > longestTypo)
    return "";
  StringRef best;
  // Any short name is one edit from any other, so those may differ only in case.
  size_t bestDistance = name.size() < 3 ? 1 : name.size() / 4 + 2;
  for (StringRef candidate : candidates)
    if (size_t distance = name.edit_distance_insensitive(candidate, true, bestDistance);
        distance < bestDistance) {
      best = candidate;
      bestDistance = distance;
    }
  return best.empty() ? "" : ("; did you mean '" + best + "'?").str();
}

std::string counted(size_t count, StringRef one, StringRef many) {
  return llvm::formatv("{0} {1}", count, count == 1 ? one : many);
}

std::string readFile(StringRef path, Location location) {
  auto failToRead = [&] {
    fail(location, "can't read '{0}': {1}", path, llvm::errnoAsErrorCode().message());
  };
  std::unique_ptr<FILE, int (*)(FILE *)> file(std::fopen(path.str().c_str(), "rb"), std::fclose);
  if (!file)
    failToRead();
  // A pipe has no size to ask for, so the limit is checked while reading.
  std::string text;
  std::array<char, 1 << 14> chunk;
  while (size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    text.append(chunk.data(), count);
    if (text.size() > maxSourceBytes)
      fail(location, "'{0}' is larger than the limit of {1} MiB for a source file", path,
           maxSourceBytes >> 20);
  }
  if (std::ferror(file.get()))
    failToRead();
  return text;
}

std::string normalizeText(StringRef bytes) {
  std::string converted;
  ArrayRef<char> raw(bytes.data(), bytes.size());
  if (llvm::hasUTF16ByteOrderMark(raw) && llvm::convertUTF16ToUTF8String(raw, converted))
    bytes = converted;
  bytes.consume_front("\xEF\xBB\xBF");

  std::string text;
  text.reserve(bytes.size());
  for (auto [position, byte] : llvm::enumerate(bytes))
    if (byte != '\r')
      text += byte;
    else if (!bytes.substr(position + 1).starts_with("\n"))
      text += '\n';
  return llvm::json::isUTF8(text) ? text : llvm::json::fixUTF8(text);
}

} // namespace raddle::frontend
