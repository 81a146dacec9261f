#include "compiler/jit/cache_folder.h"

#include "compiler/jit/staged_file.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <pwd.h>
#include <unistd.h>

namespace raddle::jit {
namespace {

namespace fs = llvm::sys::fs;

/// The XDG Base Directory Specification ignores a path that is empty or relative. LLVM doesn't.
bool isUsable(const char *path) { return path && llvm::sys::path::is_absolute(path); }

std::string homeFolder() {
  if (const char *home = std::getenv("HOME"); isUsable(home))
    return home;
  passwd user{}, *found = nullptr;
  std::vector<char> texts(size_t{1} << 14);
  getpwuid_r(getuid(), &user, texts.data(), texts.size(), &found);
  return found && isUsable(user.pw_dir) ? user.pw_dir : "";
}

} // namespace

std::string folderNamedBy(const char *variable) {
  const char *value = std::getenv(variable);
  if (!value || !*value)
    return "";
  // No shell expands a tilde that is set in a Dockerfile or a systemd unit.
  llvm::SmallString<128> path;
  fs::expand_tilde(value, path);
  return fs::make_absolute(path) ? "" : path.str().str();
}

std::string cacheFolder(llvm::StringRef name) {
  if (std::string chosen = folderNamedBy("RADDLE_CACHE_DIR"); !chosen.empty())
    return (chosen + "/" + name).str();
  if (const char *caches = std::getenv("XDG_CACHE_HOME"); isUsable(caches))
    return (llvm::Twine(caches) + "/raddle/" + name).str();
  std::string home = homeFolder();
  return home.empty() ? "" : (home + "/.cache/raddle/" + name).str();
}

std::string digest(llvm::ArrayRef<std::string> parts) {
  llvm::BLAKE3 hash;
  for (const std::string &part : parts) {
    hash.update(std::to_string(part.size()) + ":");
    hash.update(part);
  }
  return llvm::toHex(hash.final<digestLength / 2>(), /*LowerCase=*/true);
}

std::optional<std::string> readIfPresent(const std::string &path) {
  if (!fs::is_regular_file(path))
    return std::nullopt;
  // A mapped file would end the process if another one shortened it.
  auto buffer = llvm::MemoryBuffer::getFile(path, /*IsText=*/false,
                                            /*RequiresNullTerminator=*/true, /*IsVolatile=*/true);
  return buffer ? std::optional((*buffer)->getBuffer().str()) : std::nullopt;
}

std::error_code publish(const std::string &path, llvm::StringRef bytes) {
  if (std::error_code error = fs::create_directories(llvm::sys::path::parent_path(path)))
    return error;
  StagedFile file(path);
  std::error_code error = file.write(bytes);
  return error ? error : file.commit();
}

} // namespace raddle::jit
