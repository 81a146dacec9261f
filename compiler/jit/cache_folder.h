// The user's cache folder, which any number of processes may share.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <optional>
#include <string>
#include <system_error>

namespace raddle::jit {

/// The folder in an environment variable, as an absolute path. Empty if it is unset or empty.
std::string folderNamedBy(const char *variable);

/// A folder in `$RADDLE_CACHE_DIR`, or else in the user's cache. Empty where there is neither.
std::string cacheFolder(llvm::StringRef name);

constexpr size_t digestLength = 32;
/// A hash of the parts in hexadecimal, for use as a file name.
std::string digest(llvm::ArrayRef<std::string> parts);

/// Nothing unless the path names a regular file that can be read.
std::optional<std::string> readIfPresent(const std::string &path);

/// Writes a file, and the folders above it. A reader sees the old file or the new, never a part.
std::error_code publish(const std::string &path, llvm::StringRef bytes);

} // namespace raddle::jit
