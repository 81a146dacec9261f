raddle_unit_test(explain_tests SECONDS 40
  SOURCES accuracy_test.cpp cliffs_test.cpp explain_test.cpp harness.cpp trace_test.cpp
  LINK raddle::jit LLVMSupport)
target_include_directories(explain_tests SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
set_source_files_properties(harness.cpp PROPERTIES
  COMPILE_DEFINITIONS RADDLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
