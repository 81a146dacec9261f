#include "tools/raddle/named_kernel.h"

#include "runtime/artifact.h"
#include "tools/raddle/files.h"
#include "tools/raddle/flags.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"

#include <fstream>
#include <iostream>

namespace raddle::cli {

bool isArtifact(const std::string &path) {
  // Reading from a pipe would take the bytes away from the compiler.
  if (!llvm::sys::fs::is_regular_file(path))
    return false;
  std::string start(8, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return runtime::looksLikeArtifact(start);
}

Kernel openKernel() {
  CompileOptions options{.kernel = flags::kernel,
                         .parameters = settings(),
                         .schedule = pairsOf(flags::schedule),
                         .targets = llvm::join(flags::targets, ","),
                         .debugBarriers = flags::debugBarriers,
                         .lazy = true,
                         .ignoreTuning = flags::ignoreTuning,
                         .ignoreCache = flags::ignoreCache};
  for (const std::string &path : flags::imports)
    options.imports.push_back({path});
  for (const auto &[name, text] : pairsOf(flags::ranges)) {
    SizeRange &range = options.ranges.emplace_back(name);
    auto [least, most] = llvm::StringRef(text).split(':');
    if (!llvm::to_integer(least, range.least, 10) ||
        !llvm::to_integer(least == text ? least : most, range.most, 10))
      throw UsageError("--dim " + name + "=" + text + ": give a size, or a range such as 1:8192");
  }
  for (const auto &input : pairsOf(flags::inputs))
    if (flags::explain && input.second == "None") // It may have no arguments to leave one out of.
      options.parameters.insert(input);
  if (!isArtifact(flags::file)) {
    Kernel kernel = compileFile(flags::file.getValue(), options);
    protectInputs(kernel, flags::reproducer);
    return kernel;
  }
  if (flags::compile || flags::tune || flags::explain || !flags::trace.empty() ||
      !options.kernel.empty() || !options.parameters.empty() || !options.schedule.empty() ||
      !options.imports.empty() || !options.targets.empty() || options.debugBarriers ||
      flags::check || flags::remarks || flags::verbose)
    throw UsageError("'" + flags::file +
                     "' is already compiled, and this needs its source; give the .tile file");
  return Kernel::loadFile(flags::file.getValue());
}

void printReport(const Kernel &kernel, const Arguments &arguments) {
  if (!flags::remarks && !flags::verbose)
    return;
  raddle_report report = kernel.report(arguments);
  if (flags::remarks)
    std::cerr << report.remarks;
  if (flags::verbose)
    std::cerr << kernel.name() << ": " << report.registers << " registers, " << report.spilled_bytes
              << " bytes spilled, " << report.shared_bytes << " bytes of shared memory"
              << (report.from_cache ? ", from the cache\n" : "\n") << report.assembler_notes;
}

void printWarnings(const Kernel &kernel, const Arguments &arguments) {
  if (flags::remarks || isArtifact(flags::file))
    return;
  for (llvm::StringRef line : llvm::split(kernel.report(arguments).remarks, '\n'))
    if (line.contains(": warning: "))
      std::cerr << line.str() << "\n";
}

void protectInputs(const Kernel &kernel, const std::string &output, const std::string &updated) {
  auto protect = [&](const std::string &input, const std::string &what) {
    if (llvm::sys::fs::exists(input) && isSameFile(input, output))
      throw UsageError("'" + output + "' is " + what + "; choose another output");
  };
  protect(flags::file, "the kernel's own file");
  for (const std::string &import : kernel.importPaths())
    protect(import, "the kernel's own file");
  for (const auto &[name, path] : pairsOf(flags::inputs))
    if (name != updated)
      protect(path, "the input for '" + name + "'");
}

} // namespace raddle::cli
