#include "compiler/jit/compiler_thread.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Threading.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cfenv>
#include <csetjmp>
#include <cstdio>
#include <future>
#include <mutex>
#include <system_error>

namespace raddle::jit {
namespace {

/// Only the pages that a job touches take memory.
constexpr size_t stackBytes = size_t{256} << 20;

struct Run {
  llvm::function_ref<void()> job;
  std::exception_ptr thrown;
  std::jmp_buf start;
  raddle_status status = RADDLE_OK; ///< Of a fatal error, which may leave no memory for a string.
  std::array<char, 1024> reason{};
};

thread_local Run *current = nullptr;

/// LLVM is built without exceptions, so none can pass through it safely.
void abandon(raddle_status status, const char *reason) {
  if (!current)
    return;
  current->status = status;
  std::snprintf(current->reason.data(), current->reason.size(), "%s", reason);
  std::longjmp(current->start, 1);
}

/// This LLVM is linked privately, so no other sees the handlers.
void installHandlers() {
  llvm::install_fatal_error_handler(
      [](void *, const char *reason, bool) { abandon(RADDLE_INTERNAL_ERROR, reason); });
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) {
    abandon(RADDLE_OUT_OF_MEMORY, "out of host memory");
    throw std::bad_alloc();
  });
}

void *perform(void *run) {
  current = static_cast<Run *>(run);
  // The host may flush subnormals or trap on NaN, and constants must not depend on that.
  std::fesetenv(FE_DFL_ENV);
  if (setjmp(current->start) != 0)
    return nullptr;
  try {
    current->job();
  } catch (...) {
    current->thrown = std::current_exception();
  }
  return nullptr;
}

} // namespace

void runOnCompilerThread(llvm::function_ref<void()> job) {
  static std::once_flag installed;
  std::call_once(installed, installHandlers);

  // Not llvm::thread, which ends the process if it can't start.
  Run run{job};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stackBytes);
  pthread_t thread{};
  int error = pthread_create(&thread, &attributes, perform, &run);
  pthread_attr_destroy(&attributes);
  if (error != 0)
    throw runtime::Error(RADDLE_OUT_OF_MEMORY, "cannot start the compiler's thread: " +
                                                   std::generic_category().message(error));
  pthread_join(thread, nullptr);

  if (run.status != RADDLE_OK)
    throw FatalError(run.status, "the compiler gave up: " + std::string(run.reason.data()));
  if (run.thrown)
    std::rethrow_exception(run.thrown);
}

void forEachInParallel(size_t count, llvm::function_ref<void(size_t)> job) {
  std::vector<std::exception_ptr> thrown(count);
  std::atomic<size_t> next = 0;
  auto work = [&] {
    for (size_t index = 0; (index = next++) < count;) {
      try {
        job(index);
      } catch (...) {
        thrown[index] = std::current_exception();
      }
    }
  };
  // Not LLVM's pool, which ends the process if it can't start a thread.
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 <
         std::min<size_t>(count, llvm::hardware_concurrency().compute_thread_count()))
    helpers.push_back(std::async(work));
  work();
  helpers.clear();
  for (const std::exception_ptr &each : thrown)
    if (each)
      std::rethrow_exception(each);
}

} // namespace raddle::jit
