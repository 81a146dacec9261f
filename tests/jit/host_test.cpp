// The compiler runs in its caller's process, so every failure must come back as a status.
#include "compiler/jit/cache_folder.h"
#include "compiler/jit/compiler_thread.h"
#include "tests/jit/doubling.h"
#include "tests/runtime/sample.h"

#include "llvm/Support/ErrorHandling.h"

#include <pthread.h>
#include <pwd.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <xmmintrin.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <thread>

namespace raddle::test {
namespace {

void onSmallStack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{256} << 10);
  auto start = [](void *function) -> void * {
    EXPECT_NO_THROW((*static_cast<std::function<void()> *>(function))());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

/// Sets an environment variable for as long as it lives.
class ScopedVariable {
public:
  ScopedVariable(const char *name, const char *value) : name(name) {
    if (const char *text = std::getenv(name))
      before = text;
    setenv(name, value, 1);
  }
  ~ScopedVariable() { before ? setenv(name, before->c_str(), 1) : unsetenv(name); }

private:
  const char *name;
  std::optional<std::string> before;
};

TEST(Host, ASmallStackCompilesAndRunsADeepKernel) {
  std::string source = R"(
fn twice(t, n, depth) {
  var result = t
  if depth == 0 { result = t * 2 } else {
    if n > depth - 100 { result = abs(abs(abs(abs(abs(twice(t, n, depth - 1)))))) }
  }
  return result
}
kernel deep(x: f32[M, N], out y: f32[M, N]) {
  parallel m in M { y[m, span(0, 4)] = twice(x[m, span(0, 4)], i64(x[m, 0]), 60) }
})";
  onSmallStack([&] {
    Kernel kernel = compileSource(source, {.ignoreCache = true});
    EXPECT_TRUE(Doubling(Device(RADDLE_DEVICE_INTERPRETER), 2, 4).isDoubledBy(kernel));
    EXPECT_TRUE(Doubling(Device(RADDLE_DEVICE_SIMULATOR), 2, 4).isDoubledBy(kernel));
  });
}

TEST(Host, ASmallStackReadsAnyArtifact) {
  auto nested = [](int depth) {
    runtime::Artifact artifact = sampleArtifact();
    Expr &bytes = artifact.variants[0].workspaceBytes = number(0);
    for (int level = 0; level < depth; ++level) {
      Expr outer = apply(Op::Add, number(1), number(1));
      outer.operands[0] = std::move(bytes);
      bytes = std::move(outer);
    }
    return writeArtifact(artifact);
  };
  onSmallStack([deep = nested(500), deeper = nested(600)] {
    Kernel kernel = Kernel::load(deep);
    Tensor tensor{nullptr, RADDLE_BF16, {4, 64}};
    EXPECT_EQ(kernel.workspaceSize({tensor, tensor, 1, 1}), 500U);
    EXPECT_NE(kernel.describe().find("0 + 1 + 1"), std::string::npos);
    EXPECT_TRUE(fails(RADDLE_BAD_ARTIFACT, "nested too deeply", [&] { Kernel::load(deeper); }));
  });
}

TEST(Host, OutlivesLlvmsFatalErrors) {
  auto outcome = [](llvm::function_ref<void()> job) -> std::pair<raddle_status, std::string> {
    try {
      jit::runOnCompilerThread(job);
      return {RADDLE_OK, ""};
    } catch (const jit::FatalError &error) {
      return {error.status, error.what()};
    }
  };
  using Outcome = decltype(outcome({}));
  EXPECT_EQ(outcome([] { llvm::report_fatal_error("cannot select"); }),
            Outcome(RADDLE_INTERNAL_ERROR, "the compiler gave up: cannot select"));
  EXPECT_EQ(outcome([] { llvm::report_bad_alloc_error("malloc"); }),
            Outcome(RADDLE_OUT_OF_MEMORY, "the compiler gave up: out of host memory"));
  EXPECT_EQ(outcome([] {}), Outcome(RADDLE_OK, ""));
}

TEST(Host, MayFlushSubnormalsWithoutChangingAKernel) {
  auto translate = [] {
    return compileSource("kernel k(out y: f32[1]) { parallel i in 1 { y[0] = 1e-310 * 1e300 } }",
                         {.lazy = true, .ignoreCache = true})
        .emit(RADDLE_FORMAT_TILE);
  };
  std::string expected = translate();
  constexpr unsigned flushAndReadAsZero = 0x8040;
  unsigned before = _mm_getcsr();
  _mm_setcsr(before | flushAndReadAsZero);
  std::string flushing = translate();
  _mm_setcsr(before);
  EXPECT_EQ(flushing, expected);
}

TEST(Host, GetsAnErrorForAMissingOrFailingPtxasAndKeepsItsKernel) {
  Kernel kernel = compileSource(doublingSource, {.lazy = true, .ignoreCache = true});
  for (auto [ptxas, text] : {std::pair{"/nonexistent/ptxas", "Set RADDLE_PTXAS"},
                             {"/bin/false", "needs that of CUDA 13"},
                             {"/bin/true", "/bin/true failed"}}) {
    ScopedVariable variable("RADDLE_PTXAS", ptxas);
    EXPECT_TRUE(fails(RADDLE_COMPILE_ERROR, text, [&] { kernel.emit(RADDLE_FORMAT_CUBIN); }));
  }
  EXPECT_TRUE(Doubling(Device(RADDLE_DEVICE_SIMULATOR), 9, 64).isDoubledBy(kernel));
}

/// Compiles with a ptxas that really runs.
std::string assembleAfresh() {
  ScopedVariable noCache("RADDLE_PTXAS_CACHE_DIR", "");
  return compileSource(doublingSource, {.lazy = true, .ignoreCache = true})
      .emit(RADDLE_FORMAT_CUBIN);
}

TEST(Host, GetsAnErrorForALimitOnTheSizeOfFiles) {
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  rlimit full{100, before.rlim_max};
  auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  testing::AssertionResult refused = fails(RADDLE_COMPILE_ERROR, "File too large", assembleAfresh);
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(refused);
}

TEST(Host, NeedsNoTemporaryFolder) {
  std::string expected = assembleAfresh();
  ScopedVariable temporary("TMPDIR", "/nonexistent");
  EXPECT_EQ(assembleAfresh(), expected);
}

TEST(Host, MayTakeTheStatusOfItsChildren) {
  std::string expected = assembleAfresh();
  auto check = [&] {
    EXPECT_EQ(assembleAfresh(), expected);
    ScopedVariable ptxas("RADDLE_PTXAS", "/bin/false");
    EXPECT_TRUE(fails(RADDLE_COMPILE_ERROR, "/bin/false failed", assembleAfresh));
  };
  void (*reap)(int) = [](int) {
    while (waitpid(-1, nullptr, WNOHANG) > 0)
      continue;
  };
  for (auto [handler, flags] : {std::pair{SIG_IGN, 0}, {SIG_DFL, SA_NOCLDWAIT}, {reap, 0}}) {
    struct sigaction action{}, before{};
    action.sa_handler = handler;
    action.sa_flags = flags;
    sigaction(SIGCHLD, &action, &before);
    check();
    sigaction(SIGCHLD, &before, nullptr);
  }
  std::jthread reaper([](const std::stop_token &stop) {
    while (!stop.stop_requested())
      if (wait(nullptr) < 0)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
  check();
}

TEST(Host, MayHaveClosedItsStandardStreams) {
  std::string expected = assembleAfresh();
  auto daemon = [&] {
    for (int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
      close(stream);
    _exit(assembleAfresh() == expected ? 0 : 1);
  };
  EXPECT_EXIT(daemon(), testing::ExitedWithCode(0), "");
}

TEST(Host, HasItsCacheWhereTheXdgRulesSay) {
  auto folder = [](const char *chosen, const char *caches, const char *home) {
    ScopedVariable first("RADDLE_CACHE_DIR", chosen), second("XDG_CACHE_HOME", caches),
        third("HOME", home);
    return jit::cacheFolder("code");
  };
  EXPECT_EQ(folder("/chosen", "/caches", "/home"), "/chosen/code");
  EXPECT_EQ(folder("~/chosen", "/caches", "/home"), "/home/chosen/code");
  EXPECT_EQ(folder("chosen", "/caches", "/home"), std::filesystem::absolute("chosen/code"));
  EXPECT_EQ(folder("", "/caches", "/home"), "/caches/raddle/code");
  const passwd *user = getpwuid(getuid());
  std::string accounts = user ? user->pw_dir + std::string("/.cache/raddle/code") : "";
  for (const char *ignored : {"", ".", "relative/path", "~/.cache"}) {
    EXPECT_EQ(folder("", ignored, "/home"), "/home/.cache/raddle/code");
    EXPECT_EQ(folder("", ignored, ignored), accounts);
  }
}

TEST(Host, MayLeaveVariablesEmpty) {
  ScopedVariable ptxas("RADDLE_PTXAS", ""), limit("RADDLE_CACHE_MAX_MIB", "");
  EXPECT_NO_THROW(compileSource(doublingSource, {.schedule = {{"persistent", "true"}}}));
}

TEST(Host, GetsAnErrorForNullAndWildArguments) {
  Kernel kernel = compileSource(doublingSource, {.lazy = true});
  raddle_kernel *made = kernel.get();
  raddle_bytes *bytes = nullptr;
  const raddle_report *report = nullptr;
  double flops = 0;
  raddle_setting nameless{nullptr, "1"};
  raddle_value unknown{};
  auto compileWith = [&](raddle_compile_options options) {
    options.size = sizeof options;
    return raddle_compile_source(doublingSource.data(), doublingSource.size(), nullptr, &options,
                                 &made);
  };
  std::vector statuses{raddle_compile_file(nullptr, nullptr, &made),
                       raddle_compile_file("k", nullptr, nullptr),
                       raddle_compile_source(nullptr, 1, nullptr, nullptr, &made),
                       compileWith({.parameter_count = 1}),
                       compileWith({.schedule = &nameless, .schedule_count = 1}),
                       compileWith({.schedule = &nameless, .schedule_count = SIZE_MAX}),
                       raddle_kernel_emit(nullptr, RADDLE_FORMAT_PTX, nullptr, 0, &bytes),
                       raddle_kernel_emit(kernel.get(), raddle_format(7), nullptr, 0, &bytes),
                       raddle_kernel_emit(kernel.get(), RADDLE_FORMAT_PTX, nullptr, 0, nullptr),
                       raddle_kernel_report(kernel.get(), &unknown, SIZE_MAX, &report),
                       raddle_kernel_count_flops(kernel.get(), nullptr, 2, &flops),
                       raddle_kernel_tune(kernel.get(), nullptr, nullptr, 0, nullptr, nullptr),
                       raddle_kernel_tuned_settings(kernel.get(), nullptr, nullptr, 0, &bytes)};
  EXPECT_EQ(statuses, std::vector(statuses.size(), RADDLE_INVALID_ARGUMENT));
  EXPECT_EQ(made, nullptr);
  EXPECT_EQ(raddle_kernel_import_path(nullptr, 0), nullptr);
}

} // namespace
} // namespace raddle::test
