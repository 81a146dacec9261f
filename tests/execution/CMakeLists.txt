# Links no LLVM, so that the same program runs on a GPU host. It reaches behind the public API only
# to damage an artifact, and for the codes of narrow floats.
raddle_unit_test(execution_tests SECONDS 300
  SOURCES array.cpp harness.cpp problems.cpp
          corpus_test.cpp hard_cases_test.cpp library_test.cpp lost_arrive_test.cpp
          narrow_casts_test.cpp occupancy_test.cpp quantized_test.cpp right_values_test.cpp
          rounds_test.cpp schedule_test.cpp split_test.cpp streams_test.cpp
  LINK raddle::jit raddle_cuda_driver)
set_source_files_properties(harness.cpp PROPERTIES
  COMPILE_DEFINITIONS RADDLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

raddle_add_shards(execution_tests_blackwell execution_tests SECONDS 300
                  ENVIRONMENT RADDLE_TEST_DEVICE=sim RADDLE_TEST_TARGET=sm_100a)
