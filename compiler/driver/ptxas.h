// Runs NVIDIA's assembler.
#pragma once

#include "llvm/Support/Error.h"

#include <map>
#include <optional>

namespace raddle {

/// What ptxas says of an entry point.
struct EntryReport {
  int registers = 0;
  int spilledBytes = 0;
  int barriers = 0;
};

/// For all entry points: the most registers that any has, and the sum of their spills.
struct AssemblyReport {
  int registers = 0;
  int spilledBytes = 0;
  int spilledByProducers = 0; ///< Of those. The back end finds that out, since no log says it.
  std::map<std::string, EntryReport> entries;
  std::vector<std::string> notes; ///< Its C75xx lines, each a lost optimization.
};

/// Every input that the cubin depends on.
struct AssemblyJob {
  AssemblyJob(std::string ptxas, std::string ptx, const std::string &target);

  std::string ptxas;
  std::vector<std::string> options;
  std::string ptx;
};

struct Assembly {
  std::string cubin;
  std::string log;
};

/// `RADDLE_PTXAS` if set; else the one in NVIDIA's wheel beside Raddle's, in `CUDA_HOME` or
/// `CUDA_PATH`, on the path, in /usr/local/cuda, or among Raddle's own programs.
std::optional<std::string> findPtxas();

/// Tells one ptxas from another by its file, which is far quicker than asking for its version.
std::string identifyPtxas(const std::string &ptxas);

llvm::Expected<Assembly> runPtxas(const AssemblyJob &job);

AssemblyReport parseAssemblyLog(llvm::StringRef log);

} // namespace raddle
