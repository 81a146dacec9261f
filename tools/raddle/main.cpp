// The raddle command.

#include "compiler/api/internal.h"
#include "tools/raddle/commands.h"
#include "tools/raddle/flags.h"

#include "llvm/Support/raw_ostream.h"

#include <iostream>

namespace {

using namespace raddle::cli;

constexpr int faultStatus = 1;
constexpr int usageStatus = 2;

/// The compiler's diagnostics have their own place and severity.
int complain(llvm::StringRef message, int status) {
  std::cout.flush();
  llvm::errs() << (message.contains("error: ") ? "" : "raddle: error: ") << message << "\n";
  return status;
}

void dispatch() {
  const std::pair<llvm::cl::SubCommand &, void (*)()> commands[] = {
      {flags::compile, compile},      {flags::run, run},
      {flags::bench, bench},          {flags::tune, tune},
      {flags::explain, explain},      {flags::inspect, inspect},
      {flags::layout, evaluateLayout}};
  for (auto [subcommand, command] : commands)
    if (subcommand)
      return command();
  throw UsageError(
      "name a command: compile, run, bench, tune, explain, inspect or layout; see --help");
}

} // namespace

int main(int argc, char **argv) {
  llvm::cl::HideUnrelatedOptions(flags::category);
  llvm::cl::SetVersionPrinter(
      [](llvm::raw_ostream &out) { out << "raddle " << raddle_version() << "\n"; });
  std::vector<const char *> own{argv[0]}, forMlir{argv[0]};
  for (const char *argument : llvm::ArrayRef(argv + 1, argv + argc))
    (llvm::StringRef(argument).starts_with("--mlir-") ? forMlir : own).push_back(argument);
  for (llvm::StringRef flag : forMlir)
    if (flag.consume_front("--mlir-pass-pipeline-crash-reproducer="))
      flags::reproducer = flag;
  if (!llvm::cl::ParseCommandLineOptions(static_cast<int>(own.size()), own.data(),
                                         "Raddle, a compiler of tile kernels\n", &llvm::errs()))
    return usageStatus;
  if (forMlir.size() > 1) {
    flags::ignoreCache = true; // No pass runs for code that is in the cache.
    if (!raddle_internal_set_pass_flags(static_cast<int>(forMlir.size()), forMlir.data()))
      return usageStatus;
  }
  try {
    dispatch();
  } catch (const UsageError &error) {
    return complain(error.what(), usageStatus);
  } catch (const std::bad_alloc &) {
    return complain("out of host memory; use smaller sizes", faultStatus);
  } catch (const std::exception &error) {
    return complain(error.what(), faultStatus);
  }
  return std::cout.flush() ? 0 : complain("cannot write to standard output", faultStatus);
}
