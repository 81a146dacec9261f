/* Raddle's compiler: source in, kernel out. Link raddle::jit. The rules of raddle.h hold here.
 *
 * A kernel has variants of its code, for the ways that its tensors lie in memory and for classes of
 * sizes. Where a function takes `arguments` to choose a variant, null stands for large, aligned,
 * row-major tensors. Tuning affects launches, their explanations and artifacts: what else is
 * emitted or reported is the kernel as it was compiled. */
#pragma once

#include "raddle/raddle.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A name and its value, written as in source: {"T", "f16"}, {"stages", "4"}. */
typedef struct raddle_setting {
  const char *name;
  const char *value;
} raddle_setting;

/** Functions and constants to read beside a kernel's file, which its parameters can then name. */
typedef struct raddle_import {
  const char *path; /**< The file to read. With `text` it only names that, and may be null. */
  const char *text; /**< Null, or source that ends in a zero byte. */
} raddle_import;

/** The sizes that a dimension takes, both ends included: {"M", 1, 8192}. */
typedef struct raddle_range {
  const char *dimension;
  int64_t least, most;
} raddle_range;

typedef struct raddle_compile_options {
  size_t size;
  const char *kernel; /**< Its name; needless where the source has one kernel. */
  const raddle_setting *parameters;
  size_t parameter_count;
  const raddle_setting *schedule; /**< Pinned knobs. */
  size_t schedule_count;
  /** Such as "sm_90a"; commas part several. The default is the GPUs present, else sm_90a. */
  const char *targets;
  bool debug_barriers; /**< Barrier waits time out and name their barrier instead of hanging. */
  /** Builds no code until some is needed, so only the source's own errors show at once. Nor is the
   *  driver started until then, to find the default targets. */
  bool lazy;
  bool ignore_tuning; /**< Launches don't use what raddle_kernel_tune() kept earlier. */
  bool ignore_cache;  /**< Neither reads nor fills the disk cache of compiled code. */
  const raddle_import *imports;
  size_t import_count;
  /** The sizes that an artifact is to be fast at, and that null `arguments` stand for. Any other
   *  sizes still work. */
  const raddle_range *ranges;
  size_t range_count;
} raddle_compile_options;

/** Compiles a .tile file, or the text of the tile dialect. */
RADDLE_API raddle_status raddle_compile_file(const char *path,
                                             const raddle_compile_options *options,
                                             raddle_kernel **kernel);

/** `path` may be null. It names the text in diagnostics, and imports are relative to it. */
RADDLE_API raddle_status raddle_compile_source(const char *text, size_t bytes, const char *path,
                                               const raddle_compile_options *options,
                                               raddle_kernel **kernel);

/** Compiles the source of `original` as it was read then, so that a gradient is that of the code
 *  that ran. The `parameters` are added to its own, of which those with an '@' are dropped. Its
 *  name and imports stay, and all other options are taken from `options`. */
RADDLE_API raddle_status raddle_compile_again(const raddle_kernel *original,
                                              const raddle_compile_options *options,
                                              raddle_kernel **kernel);

/** For callers whose sizes are symbols: a JSON list of each argument's extents. An extent is a
 *  number, the name of a dimension or a scalar, or an operator and its operands: ["+", "B", 1]. */
RADDLE_API raddle_status raddle_kernel_shape_formulas(const raddle_kernel *kernel,
                                                      raddle_bytes **json);

/** Tells for each argument whether it is an `out` that may keep some of what it held, as far as the
 *  compiler can prove, in a launch that gives all optional tensors. */
RADDLE_API raddle_status raddle_kernel_find_unfilled(const raddle_kernel *kernel, bool *unfilled,
                                                     size_t count);

/** A file that the source or the options import, directly or not; null for an index past the last.
 */
RADDLE_API const char *raddle_kernel_import_path(const raddle_kernel *kernel, size_t index);

typedef struct raddle_warm_options {
  size_t size;
  const raddle_range *ranges;
  size_t range_count;
  bool no_workspace; /**< The launches will be given none. */
} raddle_warm_options;

/** Builds and loads the code for all the sizes in some ranges, on all cores: that of launches with
 * a workspace, or that of those without. `arguments` give the other dimensions, the scalars, and
 * the order of each tensor's axes in memory. */
RADDLE_API raddle_status raddle_kernel_warm(raddle_kernel *kernel, raddle_device *device,
                                            const raddle_value *arguments, size_t count,
                                            const raddle_warm_options *options);

typedef enum raddle_format {
  RADDLE_FORMAT_TILE = 0,
  RADDLE_FORMAT_SCHED = 1,
  RADDLE_FORMAT_LLVM = 2,
  RADDLE_FORMAT_PTX = 3,
  RADDLE_FORMAT_CUBIN = 4,
  RADDLE_FORMAT_ARTIFACT = 5, /**< Variants for a range of sizes, and for any strides and target. */
  RADDLE_FORMAT_ARTIFACT_NO_FALLBACK = 6
} raddle_format;

/** Gives a variant's code, for the kernel's first target. */
RADDLE_API raddle_status raddle_kernel_emit(raddle_kernel *kernel, raddle_format format,
                                            const raddle_value *arguments, size_t count,
                                            raddle_bytes **code);

/** What the compiler and ptxas say of a variant. */
typedef struct raddle_report {
  int32_t registers;
  int32_t spilled_bytes;
  int32_t shared_bytes;
  const char *assembler_notes; /**< ptxas's C75xx lines, each a lost optimization. */
  const char *remarks;         /**< A line for each scheduling decision, and any warnings. */
  bool from_cache;             /**< Whether the code came from the disk cache. */
} raddle_report;

/** The report lives as long as the kernel. */
RADDLE_API raddle_status raddle_kernel_report(raddle_kernel *kernel, const raddle_value *arguments,
                                              size_t count, const raddle_report **report);

/** How many variants the kernel has so far. When it grows, there is a new report to look at. */
RADDLE_API size_t raddle_kernel_variant_count(const raddle_kernel *kernel);

/** Counts the floating-point operations in the dots of one launch, two for each multiply-add. */
RADDLE_API raddle_status raddle_kernel_count_flops(raddle_kernel *kernel,
                                                   const raddle_value *arguments, size_t count,
                                                   double *flops);

typedef struct raddle_explain_options {
  size_t size;
  /** A GPU of one of the kernel's targets is predicted for, with its tuning. Without one, the
   *  typical card of the first target is. */
  raddle_device *device;
  int32_t max_sms;        /**< As for a launch. */
  bool skip_alternatives; /**< Tries no other parameters or knobs, which takes seconds. */
} raddle_explain_options;

/** Says what limits a launch and predicts its time, as text, as JSON and as a web page. Each of
 *  those may be null. Nothing runs, and no device memory is read: only an integer tensor's `data`
 *  is, which must be null or in host memory. Values are assumed for what is missing: null `data`,
 *  an argument of kind RADDLE_VALUE_NONE, or all of them where `count` is 0. An optional tensor
 *  of that kind is left out, unless no tensor at all is given. */
RADDLE_API raddle_status raddle_kernel_explain(raddle_kernel *kernel, const raddle_value *arguments,
                                               size_t count, const raddle_explain_options *options,
                                               raddle_bytes **text, raddle_bytes **json,
                                               raddle_bytes **html);

/** Launches the kernel once, with probes, and waits for it. `events` gets the timelines of its
 *  first CTAs in Chrome's trace format. It allocates a workspace of its own. */
RADDLE_API raddle_status raddle_kernel_trace(raddle_kernel *kernel, raddle_device *device,
                                             const raddle_value *arguments, size_t count,
                                             const raddle_launch_options *options,
                                             raddle_bytes **events);

typedef struct raddle_tune_options {
  size_t size;
  void *stream;    /**< Where the work that makes the inputs was put. */
  int32_t max_sms; /**< As for a launch. */
  /** Hears the percentage done. */
  raddle_progress_callback progress;
  void *progress_context;
} raddle_tune_options;

/** Tries values for the parameters that are `auto` or have a list, and several schedules, short of
 *  what the caller pinned. The fastest whose results agree with the default's is kept in the cache
 * folder, and serves later launches of this source on such a card at similar sizes, in any process.
 *  The arguments are only read. `table`, which may be null, gets a line for each candidate. */
RADDLE_API raddle_status raddle_kernel_tune(raddle_kernel *kernel, raddle_device *device,
                                            const raddle_value *arguments, size_t count,
                                            const raddle_tune_options *options,
                                            raddle_bytes **table);

/** Gives the tuned settings that this launch would use, as command-line flags such as
 *  "-D BN=128 -S cluster=2". The text is empty if the launch uses none. */
RADDLE_API raddle_status raddle_kernel_tuned_settings(raddle_kernel *kernel, raddle_device *device,
                                                      const raddle_value *arguments, size_t count,
                                                      raddle_bytes **flags);

#ifdef __cplusplus
}
#endif
