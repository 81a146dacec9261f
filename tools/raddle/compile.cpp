// The commands that write a compiled kernel, and that describe one.
#include "runtime/artifact.h"
#include "tools/raddle/c_source.h"
#include "tools/raddle/commands.h"
#include "tools/raddle/files.h"
#include "tools/raddle/flags.h"
#include "tools/raddle/named_kernel.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

#include <iostream>

namespace raddle::cli {
namespace {

/// The files that `compile` writes, starting with the depfile's target.
std::vector<std::string> outputPaths() {
  llvm::StringRef given = flags::output;
  std::string stem = llvm::sys::path::stem(flags::file).str();
  if (flags::emit == Output::C) {
    if (given == "-" || given.ends_with("/"))
      throw UsageError("--emit c writes BASE.h and BASE.c; give -o BASE");
    if (given.ends_with(".c") || given.ends_with(".h"))
      given = given.drop_back(2);
    std::string base = given.empty() ? stem : given.str();
    return {base + ".c", base + ".h"};
  }
  if (!given.empty())
    return {given.str()};
  if (flags::emit == Output::Cubin)
    return {stem + ".cubin"};
  return {flags::emit == Output::Artifact ? stem + ".raddle" : "-"};
}

bool makesArtifact() { return flags::emit == Output::Artifact || flags::emit == Output::C; }

void checkOutputFlags(const std::vector<std::string> &paths) {
  if (flags::targets.size() > 1 && !makesArtifact())
    throw UsageError("only an artifact holds several targets; add --emit artifact or --emit c");
  if (flags::noFallback && !makesArtifact())
    throw UsageError("only an artifact has a fallback; add --emit artifact or --emit c");
  if (flags::function.getNumOccurrences() > 0 && flags::emit != Output::C)
    throw UsageError("--name names a C function; add --emit c");
  auto isDepfile = [](const std::string &path) {
    return path == flags::depfile || isSameFile(path, flags::depfile);
  };
  if (!flags::depfile.empty() && (paths.front() == "-" || llvm::any_of(paths, isDepfile)))
    throw UsageError("--depfile is about an output file other than itself; give -o OUT");
}

/// By the section of an entry point, whose name has Raddle's prefix.
bool looksLikeOurCubin(std::string_view contents) {
  return contents.starts_with("\177ELF") && llvm::StringRef(contents).contains(".text.raddle_");
}

void protectImpliedOutputs(const std::vector<std::string> &paths) {
  for (const std::string &path : paths)
    if (path != flags::output && path != "-")
      protectForeignFile(path, flags::emit == Output::C          ? looksLikeGeneratedC
                               : flags::emit == Output::Artifact ? runtime::looksLikeArtifact
                                                                 : looksLikeOurCubin);
}

/// The contents of each of outputPaths().
std::vector<std::string> makeOutputs(const Kernel &kernel) {
  if (!makesArtifact())
    return {kernel.emit(static_cast<raddle_format>(flags::emit.getValue()))};
  raddle_format format =
      flags::noFallback ? RADDLE_FORMAT_ARTIFACT_NO_FALLBACK : RADDLE_FORMAT_ARTIFACT;
  if (flags::emit == Output::Artifact)
    return {kernel.emit(format)};
  std::string name = flags::function.getNumOccurrences() > 0 ? flags::function : kernel.name();
  checkFunctionName(name);
  CSource source = embedInC(kernel.emit(format), name, flags::file);
  return {std::move(source.code), std::move(source.header)};
}

/// In the form that make, ninja and CMake read.
std::string dependencyRule(const std::string &output, const std::vector<std::string> &sources) {
  auto quote = [](const std::string &path) {
    if (llvm::StringRef(path).contains('\n'))
      throw UsageError("a depfile can't name '" + path + "', which holds a line break");
    std::string quoted;
    for (char c : path) {
      if (c == '$' || c == ' ' || c == '#')
        quoted += c == '$' ? '$' : '\\';
      quoted += c;
    }
    return quoted;
  };
  std::string rule = quote(output) + ":";
  for (const std::string &source : sources)
    rule += " \\\n  " + quote(source);
  return rule + "\n";
}

} // namespace

void compile() {
  std::vector<std::string> paths = outputPaths();
  checkOutputFlags(paths);
  Kernel kernel = openKernel();
  protectImpliedOutputs(paths);
  std::vector<std::string> sources = kernel.importPaths();
  sources.insert(sources.begin(), flags::file);
  printReport(kernel, {});

  std::vector<std::string> contents = makeOutputs(kernel);
  if (flags::emit == Output::Cubin || makesArtifact())
    printWarnings(kernel, {});
  if (!flags::depfile.empty()) {
    contents.push_back(dependencyRule(paths.front(), sources));
    paths.push_back(flags::depfile);
  }
  OutputFiles files;
  for (auto [path, bytes] : llvm::zip_equal(paths, contents)) {
    protectInputs(kernel, path);
    files.add(path, std::move(bytes));
  }
  files.commit();
}

void inspect() { std::cout << Kernel::loadFile(flags::file.getValue()).describe(); }

} // namespace raddle::cli
