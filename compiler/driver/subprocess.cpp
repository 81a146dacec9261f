#include "compiler/driver/subprocess.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/MemoryBuffer.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

using namespace llvm;

namespace raddle {
namespace {

/// Not LLVM's ExecuteAndWait, which passes on no other files and takes a lost status for a failure.
Expected<pid_t> spawn(ArrayRef<std::string> command, ArrayRef<const MemoryFile *> inherited,
                      const MemoryFile &log) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  scope_exit destroyFiles([&] { posix_spawn_file_actions_destroy(&files); });
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  for (int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&files, log.number(), stream);
  for (const MemoryFile *file : inherited) // A copy onto itself clears close-on-exec.
    posix_spawn_file_actions_adddup2(&files, file->number(), file->number());

  // If the host ignores SIGCHLD, the program would inherit that and couldn't wait for its children.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  scope_exit destroyAttributes([&] { posix_spawnattr_destroy(&attributes); });
  sigset_t restored;
  sigemptyset(&restored);
  sigaddset(&restored, SIGCHLD);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

  std::vector<char *> words;
  for (const std::string &word : command)
    words.push_back(const_cast<char *>(word.c_str()));
  words.push_back(nullptr);
  pid_t child = 0;
  if (int error = posix_spawn(&child, words.front(), &files, &attributes, words.data(), environ))
    return errorCodeToError({error, std::generic_category()});
  return child;
}

} // namespace

Expected<MemoryFile> MemoryFile::create(StringRef content) {
  MemoryFile first(memfd_create("raddle", MFD_CLOEXEC));
  if (first.descriptor < 0)
    return errorCodeToError(errnoAsErrorCode());
  // If the host has closed its standard streams, the file could get one of their descriptors, which
  // the subprocess replaces.
  MemoryFile file(fcntl(first.descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (file.descriptor < 0)
    return errorCodeToError(errnoAsErrorCode());
  raw_fd_ostream stream(file.descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
  stream << content;
  std::error_code error = stream.error();
  stream.clear_error(); // A stream that dies with an error aborts the process.
  if (error)
    return errorCodeToError(error);
  return file;
}

MemoryFile::~MemoryFile() {
  if (descriptor >= 0)
    close(descriptor);
}

std::string MemoryFile::path() const { return "/proc/self/fd/" + std::to_string(descriptor); }

Expected<std::string> MemoryFile::read() const {
  auto buffer = MemoryBuffer::getOpenFile(descriptor, "", /*FileSize=*/-1);
  if (!buffer)
    return errorCodeToError(buffer.getError());
  return (*buffer)->getBuffer().str();
}

Expected<Completion> runSubprocess(ArrayRef<std::string> command,
                                   ArrayRef<const MemoryFile *> inherited) {
  Expected<MemoryFile> log = MemoryFile::create();
  if (!log)
    return log.takeError();
  Expected<pid_t> child = spawn(command, inherited, *log);
  if (!child)
    return child.takeError();
  // Even if the host reaps the child first, this returns only once the child has ended.
  Completion completion;
  sys::RetryAfterSignal(-1, waitpid, *child, &completion.status, 0);
  if (Error error = log->read().moveInto(completion.log))
    return error;
  return completion;
}

} // namespace raddle
