#include "compiler/jit/cache_store.h"

#include "compiler/jit/cache_folder.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <fcntl.h>
#include <sys/stat.h>

namespace raddle::jit {
namespace {

namespace fs = llvm::sys::fs;

constexpr uint32_t defaultMaxMib = 512;
/// Smaller entries count as this much, which limits how many there are to list.
constexpr uint64_t leastBytes = 16 << 10;

uint64_t readMaxBytes() {
  uint32_t mib = defaultMaxMib;
  const char *text = std::getenv("RADDLE_CACHE_MAX_MIB");
  if (text && *text && !llvm::to_integer(text, mib, /*Base=*/10))
    throw runtime::Error(
        RADDLE_INVALID_ARGUMENT,
        llvm::formatv("RADDLE_CACHE_MAX_MIB must be a whole number, or 0 for no cache, not '{0}'",
                      text));
  return uint64_t{mib} << 20;
}

/// Whether the file is an entry, or the temporary file of a writer that was killed.
bool isOurs(llvm::StringRef path) {
  llvm::StringRef stem = llvm::sys::path::stem(path);
  return stem.size() == digestLength && llvm::all_of(stem, llvm::isHexDigit);
}

/// Others may be reading, writing and deleting meanwhile, so any step may fail.
void shrink(const std::string &folder, uint64_t maxBytes) {
  std::vector<std::tuple<llvm::sys::TimePoint<>, uint64_t, std::string>> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    if (auto status = entry->status(); status && isOurs(entry->path()))
      files.emplace_back(status->getLastModificationTime(), status->getSize(), entry->path());
  llvm::sort(files, std::greater());
  uint64_t total = 0;
  for (const auto &[used, size, path] : files) {
    total += std::max(size, leastBytes);
    if (total > maxBytes)
      std::ignore = fs::remove(path);
  }
}

} // namespace

CacheStore::CacheStore(std::string path)
    : maxBytes(readMaxBytes()), folder(maxBytes > 0 ? std::move(path) : "") {}

std::optional<std::string> CacheStore::read(const std::string &name) const {
  std::string path = folder + "/" + name;
  std::optional<std::string> bytes = folder.empty() ? std::nullopt : readIfPresent(path);
  if (!bytes)
    return std::nullopt;
  std::string_view body = runtime::unseal(*bytes);
  std::string label = runtime::Encoder::encode(name);
  if (!body.starts_with(label))
    return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0); // Marks it as used.
  return std::string(body.substr(label.size()));
}

std::error_code CacheStore::write(const std::string &name, const std::string &encoded) const {
  std::error_code error =
      publish(folder + "/" + name, runtime::seal(runtime::Encoder::encode(name) + encoded));
  shrink(folder, maxBytes);
  return error;
}

} // namespace raddle::jit
