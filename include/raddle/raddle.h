/* Raddle's runtime: devices, kernels and launches. Link raddle::runtime.
 *
 * A function that can fail returns a status, and raddle_last_error() then says why. Nothing
 * aborts, throws or prints. Any handle may be used from several threads at once.
 *
 * A struct that starts with `size` may gain fields: zero it and set `size` to its sizeof. Zero is
 * the default of every option, and a null pointer stands for all the defaults. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RADDLE_API __attribute__((visibility("default")))

/** The most axes that a tensor may have. */
#define RADDLE_MAX_RANK 8

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

typedef enum raddle_status {
  RADDLE_OK = 0,
  RADDLE_INVALID_ARGUMENT = 1, /**< The call, or the kernel's arguments, break a rule. */
  RADDLE_COMPILE_ERROR = 2,    /**< The message holds the diagnostics. */
  RADDLE_BAD_ARTIFACT = 3,     /**< Truncated, altered, or of a newer format. */
  RADDLE_UNAVAILABLE = 4,      /**< No driver or an old one, no such card, or no code for it. */
  RADDLE_DEVICE_ERROR = 5,     /**< The driver failed. */
  RADDLE_KERNEL_FAULT = 6,     /**< The simulator or the interpreter found a fault. */
  RADDLE_OUT_OF_MEMORY = 7,
  RADDLE_IO_ERROR = 8,
  RADDLE_INTERNAL_ERROR = 9
} raddle_status;

/** The message of this thread's latest failure, valid until its next one. */
RADDLE_API const char *raddle_last_error(void);

/** Such as "0.1.0". */
RADDLE_API const char *raddle_version(void);

/* Values */

typedef enum raddle_type {
  RADDLE_BOOL = 0, /**< One byte in memory. */
  RADDLE_I32 = 1,
  RADDLE_I64 = 2,
  RADDLE_F32 = 3,
  RADDLE_TF32 = 4, /**< Stored as f32; a tf32 argument takes an f32 tensor too. */
  RADDLE_F16 = 5,
  RADDLE_BF16 = 6,
  RADDLE_I8 = 7,
  RADDLE_U8 = 8,
  RADDLE_E4M3 = 9, /**< With NaN and no infinity, as OCP defines it. */
  RADDLE_E5M2 = 10,
  /** Two to a byte, low half first, along an axis of stride 1 and even extent. The other strides
      are even too. Shapes and strides count elements. */
  RADDLE_E2M1 = 11,
  RADDLE_E8M0 = 12,
  RADDLE_U32 = 13,
  /* Packed as RADDLE_E2M1 is. */
  RADDLE_I4 = 14,
  RADDLE_U4 = 15
} raddle_type;

/** The type's name in the tile language, or null if there is no such type. */
RADDLE_API const char *raddle_type_name(raddle_type type);

/** The bits that one element takes in memory, or 0 if there is no such type. */
RADDLE_API int32_t raddle_type_bits(raddle_type type);

typedef struct raddle_tensor {
  void *data; /**< The element whose indices are all 0, in the device's memory. */
  raddle_type type;
  int32_t rank;
  const int64_t *shape;
  const int64_t *strides; /**< In elements, of any sign. Null means row-major. */
} raddle_tensor;

typedef enum raddle_value_kind {
  /** Leaves out an optional tensor. For raddle_kernel_bind_dimensions(), a value not known yet. */
  RADDLE_VALUE_NONE = 0,
  RADDLE_VALUE_TENSOR = 1,
  RADDLE_VALUE_INTEGER = 2, /**< Serves a bool (0 or 1) and a float argument too. */
  RADDLE_VALUE_REAL = 3
} raddle_value_kind;

/** One argument of a launch. */
typedef struct raddle_value {
  raddle_value_kind kind;
  union {
    raddle_tensor tensor;
    int64_t integer;
    double real;
  };
} raddle_value;

/** Bytes that the library made for the caller. A zero byte follows them. */
typedef struct raddle_bytes raddle_bytes;

RADDLE_API const char *raddle_bytes_data(const raddle_bytes *bytes);
RADDLE_API size_t raddle_bytes_size(const raddle_bytes *bytes);
RADDLE_API void raddle_bytes_destroy(raddle_bytes *bytes);

/* Devices */

typedef struct raddle_device raddle_device;

typedef enum raddle_device_kind {
  RADDLE_DEVICE_AUTO = 0,        /**< A GPU that Raddle has a target for; an error without one. */
  RADDLE_DEVICE_GPU = 1,         /**< Any GPU. */
  RADDLE_DEVICE_SIMULATOR = 2,   /**< Runs the PTX on the CPU and checks it, in host memory. */
  RADDLE_DEVICE_INTERPRETER = 3, /**< Runs the source, in host memory. Not for artifacts. */
  /** For tests and demonstrations: the simulator wherever RADDLE_DEVICE_AUTO is unavailable. */
  RADDLE_DEVICE_GPU_OR_SIMULATOR = 4
} raddle_device_kind;

/** How many GPUs the driver sees; 0 where there is no driver. */
RADDLE_API int32_t raddle_gpu_count(void);

/** `ordinal` is CUDA's number for the card; the other kinds ignore it. */
RADDLE_API raddle_status raddle_device_open(raddle_device_kind kind, int32_t ordinal,
                                            raddle_device **device);
RADDLE_API void raddle_device_close(raddle_device *device);

/** RADDLE_DEVICE_GPU, RADDLE_DEVICE_SIMULATOR or RADDLE_DEVICE_INTERPRETER. */
RADDLE_API raddle_device_kind raddle_device_get_kind(const raddle_device *device);
/** Such as "NVIDIA H200". */
RADDLE_API const char *raddle_device_name(const raddle_device *device);
/** The target whose code the device runs, such as "sm_90a"; empty for the interpreter. The
 *  simulator also runs a kernel that lacks its target, as that kernel's first. */
RADDLE_API const char *raddle_device_target(const raddle_device *device);

/* Memory for programs that have no allocator of their own. It is aligned to 256 bytes. The copies
 * wait for the work on the default stream, and are complete when they return. */
RADDLE_API raddle_status raddle_device_allocate(raddle_device *device, size_t bytes, void **memory);
RADDLE_API void raddle_device_free(raddle_device *device, void *memory);
RADDLE_API raddle_status raddle_device_write(raddle_device *device, void *memory, const void *host,
                                             size_t bytes);
RADDLE_API raddle_status raddle_device_read(raddle_device *device, void *host, const void *memory,
                                            size_t bytes);

/** Waits for the work on a CUstream or cudaStream_t; null is the default stream. */
RADDLE_API raddle_status raddle_device_synchronize(raddle_device *device, void *stream);

/* Kernels */

/** A kernel from an artifact or from raddle/jit.h. It belongs to no device. */
typedef struct raddle_kernel raddle_kernel;

RADDLE_API raddle_status raddle_kernel_load(const void *artifact, size_t bytes,
                                            raddle_kernel **kernel);
RADDLE_API raddle_status raddle_kernel_load_file(const char *path, raddle_kernel **kernel);
/** Its launches must have finished. A CUDA graph that holds one may still be replayed. */
RADDLE_API void raddle_kernel_destroy(raddle_kernel *kernel);

typedef enum raddle_access { RADDLE_IN = 0, RADDLE_OUT = 1, RADDLE_INOUT = 2 } raddle_access;

typedef enum raddle_presence {
  RADDLE_REQUIRED = 0,
  RADDLE_OPTIONAL = 1, /**< A tensor that a launch may leave out, with RADDLE_VALUE_NONE. */
  RADDLE_ABSENT = 2    /**< One that it must leave out: the kernel was compiled without it. */
} raddle_presence;

typedef struct raddle_argument_info {
  const char *name;
  raddle_type type;
  bool is_tensor;
  raddle_access access;
  int32_t rank;
  const char *const *shape; /**< Each extent as the author wrote it. */
  raddle_presence presence;
} raddle_argument_info;

/* What these return lives as long as the kernel. An index out of range gives null. */
RADDLE_API const char *raddle_kernel_name(const raddle_kernel *kernel);
/** Such as "gemm(a: bf16[M, K], b: bf16[N, K], out c: bf16[M, N])". */
RADDLE_API const char *raddle_kernel_signature(const raddle_kernel *kernel);
RADDLE_API size_t raddle_kernel_argument_count(const raddle_kernel *kernel);
RADDLE_API const raddle_argument_info *raddle_kernel_argument(const raddle_kernel *kernel,
                                                              size_t index);
RADDLE_API size_t raddle_kernel_dimension_count(const raddle_kernel *kernel);
RADDLE_API const char *raddle_kernel_dimension_name(const raddle_kernel *kernel, size_t index);

/** Works out dimensions from the shapes of the arguments that are known. `dimensions` has one
 *  entry for each: -1 for one to find, which stays -1 if no shape settles it. */
RADDLE_API raddle_status raddle_kernel_bind_dimensions(const raddle_kernel *kernel,
                                                       const raddle_value *arguments, size_t count,
                                                       int64_t *dimensions);

/** Writes the extents that the tensor argument at `index` has at these dimensions. */
RADDLE_API raddle_status raddle_kernel_argument_shape(const raddle_kernel *kernel, size_t index,
                                                      const int64_t *dimensions, int64_t *shape);

/** Likewise, given a value for each argument, of which any may be RADDLE_VALUE_NONE. What a
 * gradient's forward half saves may have extents that depend on scalars. */
RADDLE_API raddle_status raddle_kernel_argument_shape_given(const raddle_kernel *kernel,
                                                            size_t index,
                                                            const raddle_value *arguments,
                                                            size_t count, const int64_t *dimensions,
                                                            int64_t *shape);

/** Describes the code built so far: each variant, and how to launch it by hand. */
RADDLE_API raddle_status raddle_kernel_describe(const raddle_kernel *kernel, raddle_bytes **text);

/* Launches */

/** Hears that `done` of `total` parts are finished. Calls may come from any thread, one by one. */
typedef void (*raddle_progress_callback)(void *context, int64_t done, int64_t total);

typedef struct raddle_launch_options {
  size_t size;
  void *stream;    /**< A CUstream or cudaStream_t. */
  void *workspace; /**< Device memory, aligned to 16 bytes, that no other running launch uses. */
  size_t workspace_bytes;
  int32_t max_sms; /**< Sizes a persistent grid for this many SMs; 0 is the whole card. */
  uint64_t seed;   /**< Picks the simulator's interleaving. */
  raddle_progress_callback progress; /**< Follows a launch on the CPU. */
  void *progress_context;
} raddle_launch_options;

/** The workspace that a launch with these arguments can use. It needs no device. A kernel that
 *  declares no `scratch`, and has no `split_every`, also runs without one. */
RADDLE_API raddle_status raddle_kernel_workspace_size(raddle_kernel *kernel,
                                                      const raddle_value *arguments, size_t count,
                                                      size_t *bytes);

/** Builds and loads the code for arguments of these sizes and layouts, which their first launch
 * would otherwise do. Null `arguments` stands for large, aligned, row-major tensors. */
RADDLE_API raddle_status raddle_kernel_prepare(raddle_kernel *kernel, raddle_device *device,
                                               const raddle_value *arguments, size_t count);

/** Checks the arguments and starts the kernel. On a GPU it allocates no device memory, doesn't
 *  wait, and can be captured in a CUDA graph. On the CPU it returns when the kernel is done. */
RADDLE_API raddle_status raddle_kernel_launch(raddle_kernel *kernel, raddle_device *device,
                                              const raddle_value *arguments, size_t count,
                                              const raddle_launch_options *options);

/** Measures the median seconds per launch, in short bursts with rests between. `arguments` holds
 *  `sets` lists of `count` values, which the launches take in turn so as to miss the cache. */
RADDLE_API raddle_status raddle_kernel_time(raddle_kernel *kernel, raddle_device *device,
                                            const raddle_value *arguments, size_t count,
                                            size_t sets, const raddle_launch_options *options,
                                            double *seconds);

#ifdef __cplusplus
}
#endif
