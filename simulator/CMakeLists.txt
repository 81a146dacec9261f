raddle_library(
  raddle_simulator
  SOURCES device.cpp
          instructions/address.cpp
          instructions/async_copy.cpp
          instructions/atomics.cpp
          instructions/barriers.cpp
          instructions/comparison.cpp
          instructions/control.cpp
          instructions/conversion.cpp
          instructions/decoder.cpp
          instructions/float_format.cpp
          instructions/floating.cpp
          instructions/instruction_descriptor.cpp
          instructions/integer.cpp
          instructions/matrix_operand.cpp
          instructions/matrix_product.cpp
          instructions/memory.cpp
          instructions/movement.cpp
          instructions/ordering.cpp
          instructions/reconvergence.cpp
          instructions/shared_matrix.cpp
          instructions/tcgen05.cpp
          instructions/tcgen05_mma.cpp
          instructions/tcgen05_transfer.cpp
          instructions/tma.cpp
          instructions/wgmma.cpp
          machine/cluster.cpp
          machine/cta.cpp
          machine/global_history.cpp
          machine/global_memory.cpp
          machine/global_operation.cpp
          machine/grid.cpp
          machine/grid_clock.cpp
          machine/launch_state.cpp
          machine/mbarrier.cpp
          machine/register_file.cpp
          machine/report.cpp
          machine/shared_memory.cpp
          machine/tensor_map.cpp
          machine/timeline.cpp
          machine/tmem.cpp
          machine/warp.cpp
          ptx/lexer.cpp
          ptx/parser.cpp
  LINK raddle_runtime_core Threads::Threads)
# Every operation rounds where the PTX says so, whatever the host could fuse.
target_compile_options(raddle_simulator PRIVATE -ffp-contract=off)

raddle_shared_library(simulator SOURCES plugin.cpp LINK raddle_simulator)
add_dependencies(raddle_runtime_shared raddle_simulator_shared)
