#include "compiler/driver/ptxas.h"

#include "compiler/driver/subprocess.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/wait.h>

#include <cstring>

using namespace llvm;

namespace raddle {
namespace {

/// The value of an environment variable, or "" if it is unset.
std::string variable(StringRef name) { return sys::Process::GetEnv(name).value_or(""); }

/// ptxas writes the tables of sections and of segments last.
bool isWholeCubin(StringRef cubin) {
  Elf64_Ehdr header{};
  if (cubin.size() < sizeof header || !cubin.starts_with(ELFMAG))
    return false;
  std::memcpy(&header, cubin.data(), sizeof header);
  return header.e_shoff + size_t{header.e_shnum} * header.e_shentsize <= cubin.size() &&
         header.e_phoff + size_t{header.e_phnum} * header.e_phentsize <= cubin.size();
}

int numberIn(StringRef line, StringRef pattern) {
  SmallVector<StringRef> groups;
  int number = 0;
  return Regex(pattern).match(line, &groups) && to_integer(groups[1], number) ? number : 0;
}

} // namespace

AssemblyJob::AssemblyJob(std::string ptxas, std::string ptx, const std::string &target)
    : ptxas(std::move(ptxas)), options{"--verbose", "--generate-line-info", "--gpu-name", target},
      ptx(std::move(ptx)) {}

std::optional<std::string> findPtxas() {
  if (std::string chosen = variable("RADDLE_PTXAS"); !chosen.empty())
    return chosen;
  Dl_info self{};
  dladdr(reinterpret_cast<void *>(&findPtxas), &self);
  StringRef libraries = sys::path::parent_path(self.dli_fname ? self.dli_fname : "");
  SmallVector<std::string> candidates{(libraries + "/../../nvidia/cu13/bin/ptxas").str()};
  for (StringRef name : {"CUDA_HOME", "CUDA_PATH"})
    if (std::string home = variable(name); !home.empty())
      candidates.push_back(home + "/bin/ptxas");
  if (ErrorOr<std::string> onPath = sys::findProgramByName("ptxas"))
    candidates.push_back(*onPath);
  candidates.emplace_back("/usr/local/cuda/bin/ptxas");
  candidates.push_back((libraries + "/../bin/ptxas").str());
  for (const std::string &candidate : candidates)
    if (sys::fs::can_execute(candidate))
      return candidate;
  return std::nullopt;
}

std::string identifyPtxas(const std::string &ptxas) {
  SmallString<128> path;
  sys::fs::file_status status;
  if (sys::fs::real_path(ptxas, path) || sys::fs::status(path, status))
    return ptxas;
  return formatv("{0} {1} {2}", path, status.getSize(),
                 status.getLastModificationTime().time_since_epoch().count());
}

AssemblyReport parseAssemblyLog(StringRef log) {
  AssemblyReport report;
  EntryReport unnamed, *entry = &unnamed;
  for (StringRef line : split(log, '\n')) {
    if (StringRef name = line.split("entry function '").second.split('\'').first; !name.empty())
      entry = &report.entries[name.str()];
    int spilledBytes = numberIn(line, "([0-9]+) bytes spill stores");
    entry->registers += numberIn(line, "Used ([0-9]+) registers");
    entry->barriers += numberIn(line, "used ([0-9]+) barriers");
    entry->spilledBytes += spilledBytes;
    report.registers = std::max(report.registers, entry->registers);
    report.spilledBytes += spilledBytes;
    if (size_t note = line.find("(C75"); note != StringRef::npos)
      report.notes.push_back(line.substr(note).trim().str());
  }
  return report;
}

Expected<Assembly> runPtxas(const AssemblyJob &job) {
  Expected<MemoryFile> input = MemoryFile::create(job.ptx), output = MemoryFile::create();
  if (Error error = joinErrors(input.takeError(), output.takeError()))
    return createStringError("can't make ptxas's files in memory: " + toString(std::move(error)));
  std::vector<std::string> command{job.ptxas};
  append_range(command, job.options);
  command.insert(command.end(), {input->path(), "-o", output->path()});

  Expected<Completion> ended = runSubprocess(command, {&*input, &*output});
  if (!ended)
    return createStringError("can't run " + job.ptxas + ": " + toString(ended.takeError()) +
                             ". Set RADDLE_PTXAS to the ptxas of CUDA 13");
  int status = ended->status;
  if (WIFSIGNALED(status))
    return createStringError(job.ptxas + " was ended by a signal: " + strsignal(WTERMSIG(status)));
  Expected<std::string> cubin = output->read();
  if (!cubin)
    return cubin.takeError();
  // The status may be lost, so the cubin itself has to show that ptxas finished.
  if (status != 0 || !isWholeCubin(*cubin))
    return createStringError(job.ptxas + " failed; Raddle needs that of CUDA 13 or later:\n" +
                             ended->log);
  return Assembly{std::move(*cubin), std::move(ended->log)};
}

} // namespace raddle
