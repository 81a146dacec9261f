# Like the execution tests, these link no LLVM, so that they run on a GPU host.
raddle_library(raddle_generator
  SOURCES atomics.cpp attempt.cpp bits.cpp choices.cpp draft.cpp generate.cpp launch.cpp memory.cpp
          names.cpp operands.cpp orders.cpp products.cpp ranges.cpp shrink.cpp steering.cpp
          streams.cpp terms.cpp tiles.cpp trial.cpp worker.cpp ../execution/array.cpp
          gradients/blocks.cpp gradients/differences.cpp gradients/loops.cpp gradients/memory.cpp
          gradients/terms.cpp gradients/tiles.cpp gradients/trial.cpp
  LINK raddle::jit raddle_cuda_driver)
# Only the loops over elements repay the optimizer's time.
target_compile_options(raddle_generator PUBLIC -O0)
set_source_files_properties(launch.cpp trial.cpp gradients/differences.cpp ../execution/array.cpp
  PROPERTIES COMPILE_OPTIONS -O1)

add_executable(generated_kernels main.cpp)
target_link_libraries(generated_kernels PRIVATE raddle_generator)
raddle_unit_test(generator_test SOURCES generator_test.cpp LINK raddle_generator)

file(GLOB regressions CONFIGURE_DEPENDS regressions/*.tile)
add_test(NAME generated_regressions COMMAND generated_kernels --jobs 1 --timeout 600 ${regressions})
add_test(NAME generated_slice COMMAND generated_kernels --jobs 1 --timeout 600 --count 20 --shrink 0)

set(gradients generated_kernels --gradients --jobs 1 --timeout 600 --shrink 0)
file(GLOB regressions CONFIGURE_DEPENDS regressions/gradients/*.tile)
add_test(NAME gradient_regressions COMMAND ${gradients} --on interp ${regressions})
add_test(NAME gradient_slice COMMAND ${gradients} --on interp --count 150)
add_test(NAME gradient_slice_compiled COMMAND ${gradients} --count 2)
