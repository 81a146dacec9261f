// Runs a program on files in memory, so that nothing stays behind however the host ends.
#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

namespace raddle {

/// A file without a name, which a subprocess can inherit.
class MemoryFile {
public:
  static llvm::Expected<MemoryFile> create(llvm::StringRef content = "");
  MemoryFile(MemoryFile &&other) noexcept : descriptor(std::exchange(other.descriptor, -1)) {}
  ~MemoryFile();

  /// Opens the file, here and in a subprocess that inherits it.
  std::string path() const;
  llvm::Expected<std::string> read() const;
  int number() const { return descriptor; }

private:
  explicit MemoryFile(int descriptor) : descriptor(descriptor) {}

  int descriptor;
};

struct Completion {
  /// As `waitpid` gives it, or 0 if the host ignores SIGCHLD or reaps every child itself.
  int status = 0;
  std::string log; ///< Standard output and standard error.
};

/// Runs `command`, whose first word is the program's path, and waits for it.
llvm::Expected<Completion> runSubprocess(llvm::ArrayRef<std::string> command,
                                         llvm::ArrayRef<const MemoryFile *> inherited);

} // namespace raddle
