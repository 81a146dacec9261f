#include "tools/raddle/files.h"

#include "compiler/jit/cache_folder.h"
#include "tools/raddle/flags.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/raw_ostream.h"

#include <unistd.h>

#include <filesystem>
#include <iostream>

namespace raddle::cli {
namespace {

namespace fs = llvm::sys::fs;

void check(std::error_code error, const std::string &path) {
  if (error)
    throw std::runtime_error("cannot write '" + path + "': " + error.message());
}

bool isStandardOutput(const fs::file_status &file) {
  fs::file_status output;
  return !fs::status(STDOUT_FILENO, output) && fs::equivalent(file, output);
}

/// Follows links, also one whose target doesn't exist yet.
std::string resolve(const std::string &path) {
  constexpr int maxLinks = 40;
  std::error_code error;
  std::filesystem::path target = std::filesystem::absolute(path, error);
  for (int links = 0; links < maxLinks && std::filesystem::is_symlink(target, error); ++links)
    target = target.parent_path() / std::filesystem::read_symlink(target, error);
  std::filesystem::path canonical = std::filesystem::weakly_canonical(target, error);
  return error ? target : canonical;
}

} // namespace

void OutputFiles::add(const std::string &path, std::string bytes) {
  fs::file_status existing;
  bool exists = path != "-" && !fs::status(path, existing);
  if (exists && fs::is_directory(existing))
    check(std::make_error_code(std::errc::is_a_directory), path);
  // /dev/stdout may lead to a file that the shell is appending to.
  if (path == "-" || (exists && isStandardOutput(existing))) {
    streams.push_back({"-", std::move(bytes)});
  } else if (exists && !fs::is_regular_file(existing)) {
    streams.push_back({path, std::move(bytes)});
  } else {
    if (exists)
      check(fs::access(path, fs::AccessMode::Write), path);
    jit::StagedFile &file = files.emplace_back(resolve(path));
    llvm::sys::RemoveFileOnSignal(file.temporaryName);
    check(file.write(bytes), path);
  }
}

void OutputFiles::commit() {
  std::cout.flush();
  for (const auto &[path, bytes] : streams) {
    std::error_code error;
    llvm::raw_fd_ostream stream(path, error);
    check(error, path);
    stream << bytes;
    stream.flush();
    error = stream.error();
    stream.clear_error();
    check(error, path);
  }
  for (jit::StagedFile &file : files)
    check(file.commit(), file.destination);
}

void writeFile(const std::string &path, std::string bytes) {
  OutputFiles files;
  files.add(path, std::move(bytes));
  files.commit();
}

bool isSameFile(const std::string &first, const std::string &second) {
  if (first == "-" || second == "-")
    return false;
  if (fs::exists(first))
    return fs::is_regular_file(first) && fs::equivalent(first, second);
  return resolve(first) == resolve(second);
}

void protectForeignFile(const std::string &path, bool (*isOurs)(std::string_view contents)) {
  if (!fs::exists(path) || fs::is_directory(path)) // Writing refuses a folder.
    return;
  if (auto contents = jit::readIfPresent(path);
      contents && (contents->empty() || isOurs(*contents)))
    return;
  throw UsageError("this would overwrite '" + path +
                   "', which Raddle didn't make; move it away, or choose another name with -o");
}

} // namespace raddle::cli
