raddle_unit_test(analysis_tests SOURCES banks_test.cpp dependences_test.cpp estimate_test.cpp
                                        occupancy_test.cpp
                 LINK raddle_jit_core MLIRParser)
target_include_directories(analysis_tests SYSTEM PRIVATE ${RADDLE_CUDA_INCLUDE_DIR})
target_compile_definitions(analysis_tests PRIVATE
  RADDLE_KERNELS="${PROJECT_SOURCE_DIR}/examples/kernels/")
