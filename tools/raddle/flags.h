// The command line.
#pragma once

#include "raddle/raddle.hpp"

#include "llvm/Support/CommandLine.h"

namespace raddle::cli {

/// A mistake on the command line, not in the kernel or the data.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// What `compile` makes: a raddle_format, or C around an artifact.
enum class Output : uint8_t {
  Tile = RADDLE_FORMAT_TILE,
  Sched = RADDLE_FORMAT_SCHED,
  Llvm = RADDLE_FORMAT_LLVM,
  Ptx = RADDLE_FORMAT_PTX,
  Cubin = RADDLE_FORMAT_CUBIN,
  Artifact = RADDLE_FORMAT_ARTIFACT,
  C
};

namespace flags {

namespace cl = llvm::cl;

extern cl::OptionCategory category;
extern cl::SubCommand compile, run, bench, tune, explain, inspect, layout;

extern cl::opt<std::string> file, expression, kernel, output, function, depfile, svg;
extern cl::opt<std::string> html, trace, grad, gradOutputs, gradHalf;
extern cl::list<std::string> parameters, imports, schedule, targets, dimensions, ranges, inputs,
    outputs;
extern cl::opt<bool> remarks, verbose, debugBarriers, ignoreTuning, ignoreCache, noFallback, check;
/// The file that MLIR is told to write a reproducer to, if any.
inline std::string reproducer;
extern cl::opt<bool> json, deterministic;
extern cl::opt<Output> emit;
extern cl::opt<raddle_device_kind> device;
extern cl::opt<uint64_t> seed;
extern cl::opt<int> maxSms;
extern cl::opt<double> tolerance;

} // namespace flags

/// The NAME=VALUE pairs given to a repeatable flag.
std::map<std::string, std::string> pairsOf(const llvm::cl::list<std::string> &flag);

/// The compile-time settings that -D and the flags for gradients give.
std::map<std::string, std::string> settings();

/// What --max-sms gives, or 0.
int32_t maxSms();

} // namespace raddle::cli
