raddle_precompiled_header(raddle_lowering_headers compiler/lowering/precompiled.h LINK raddle_sched)

raddle_mlir_library(raddle_lowering PRECOMPILED raddle_lowering_headers
  SOURCES lower.cpp arithmetic/bits.cpp arithmetic/casts.cpp arithmetic/decoding.cpp
          arithmetic/shuffles.cpp arithmetic/division.cpp arithmetic/elementwise.cpp
          arithmetic/guarded_arithmetic.cpp arithmetic/lane_programs.cpp
          arithmetic/math_functions.cpp arithmetic/register_ops.cpp copy/async_copies.cpp
          copy/global_memory.cpp copy/memory_access.cpp copy/shared_memory.cpp
          copy/smem_transpose.cpp copy/staged_stores.cpp copy/thread_copies.cpp
          copy/thread_window.cpp copy/tma_boxes.cpp copy/tma_loads.cpp copy/tmem.cpp
          core/dispatch.cpp core/emitter.cpp core/idle_scalars.cpp core/lowering.cpp
          core/parameters.cpp core/probes.cpp core/searches.cpp core/values.cpp
          mma/tcgen05.cpp mma/tcgen05_mma.cpp mma/tensor_cores.cpp
          mma/wait_counts.cpp mma/wgmma.cpp sync/barriers.cpp sync/channels.cpp sync/cursors.cpp sync/mailboxes.cpp sync/tickets.cpp
  LINK raddle_passes raddle_trace MLIRLLVMDialect MLIRNVVMDialect)
