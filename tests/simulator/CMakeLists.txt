raddle_library(simulator_harness SOURCES harness.cpp mutation.cpp
               LINK raddle_simulator GTest::gtest)
target_compile_options(simulator_harness PRIVATE -O1)

raddle_unit_test(
  simulator_test
  SOURCES async_copy_test.cpp dependent_launch_test.cpp device_test.cpp global_order_test.cpp
          instruction_test.cpp memory_test.cpp synchronization_test.cpp tcgen05_test.cpp
          tma_test.cpp wgmma_test.cpp
  LINK simulator_harness)

raddle_unit_test(simulator_triton_test SOURCES triton_harness.cpp triton_mutation_test.cpp
                 triton_test.cpp LINK simulator_harness)
target_compile_definitions(simulator_triton_test
                           PRIVATE TRITON_KERNELS="${CMAKE_CURRENT_SOURCE_DIR}/triton_kernels.py")

raddle_unit_test(simulator_library_test SOURCES compiled_order_test.cpp mutation_test.cpp
                 workload.cpp LINK simulator_harness raddle::jit)
target_compile_definitions(simulator_library_test
                           PRIVATE KERNEL_LIBRARY="${PROJECT_SOURCE_DIR}/examples/kernels")

foreach(test IN ITEMS simulator_test simulator_triton_test simulator_library_test)
  raddle_sanitized_test(${test} LIBRARIES raddle_simulator raddle_runtime_core)
endforeach()
