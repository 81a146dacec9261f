// Output files that appear whole or not at all, and never replace a file by accident.
#pragma once

#include "compiler/jit/staged_file.h"

#include <list>
#include <string>
#include <vector>

namespace raddle::cli {

/// No destination changes before `commit`, so a failure on the way harms none of them.
class OutputFiles {
public:
  /// The path "-" is standard output.
  void add(const std::string &path, std::string bytes);
  void commit();

private:
  /// A pipe or a device, which can't be replaced by a rename.
  struct Stream {
    std::string path;
    std::string bytes;
  };

  std::vector<Stream> streams;
  std::list<jit::StagedFile> files;
};

void writeFile(const std::string &path, std::string bytes);

/// Whether both paths lead to one regular file, or would once it is written.
bool isSameFile(const std::string &first, const std::string &second);

/// For an output that the user didn't name: refuses to replace a file, unless it is empty or
/// `isOurs` accepts its contents.
void protectForeignFile(const std::string &path, bool (*isOurs)(std::string_view contents));

} // namespace raddle::cli
