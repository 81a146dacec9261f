#include "compiler/jit/staged_file.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <random>

namespace raddle::jit {

namespace fs = llvm::sys::fs;

// Not LLVM's TempFile, which always has a name and installs signal handlers in the host program.
StagedFile::StagedFile(std::string path)
    : destination(std::move(path)),
      temporaryName(llvm::formatv("{0}.{1:x-}", destination, std::random_device()())) {}

StagedFile::~StagedFile() {
  if (descriptor >= 0)
    close(descriptor);
  if (hasTemporaryName)
    unlink(temporaryName.c_str());
}

std::error_code StagedFile::write(llvm::StringRef bytes) {
  constexpr int flags = O_WRONLY | O_CLOEXEC, mode = 0666;
  std::string folder = std::filesystem::path(destination).replace_filename(".");
  descriptor = open(folder.c_str(), flags | O_TMPFILE, mode);
  if (descriptor < 0) {
    descriptor = open(temporaryName.c_str(), flags | O_CREAT | O_EXCL, mode);
    if (descriptor < 0)
      return llvm::errnoAsErrorCode();
    hasTemporaryName = true;
  }
  if (llvm::ErrorOr<fs::perms> permissions = fs::getPermissions(destination))
    std::ignore = fs::setPermissions(descriptor, *permissions); // Some file systems have none.

  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
  stream << bytes;
  std::error_code error = stream.error();
  stream.clear_error(); // A stream that dies with an error aborts the process.
  // A network file system tells of a full disk only when the file is closed.
  if (!error && hasTemporaryName && close(std::exchange(descriptor, -1)) != 0)
    return llvm::errnoAsErrorCode();
  return error;
}

std::error_code StagedFile::link(const std::string &name) const {
  std::string self = "/proc/self/fd/" + std::to_string(descriptor);
  if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0)
    return llvm::errnoAsErrorCode();
  return {};
}

std::error_code StagedFile::commit() {
  if (!hasTemporaryName) {
    if (std::error_code error = link(destination); error != std::errc::file_exists)
      return error;
    // Only a rename can replace a file.
    if (std::error_code error = link(temporaryName))
      return error;
  }
  std::error_code error = fs::rename(temporaryName, destination);
  hasTemporaryName = static_cast<bool>(error);
  return error;
}

} // namespace raddle::jit
