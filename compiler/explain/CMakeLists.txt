# What turns an explanation into words and pictures knows nothing of the IR.
raddle_library(raddle_explain_output
  SOURCES explanation.cpp render/advice.cpp render/figures.cpp render/html.cpp render/json.cpp
          render/text.cpp render/trace_events.cpp render/wording.cpp
  LINK LLVMSupport)
target_link_libraries(raddle_explain_output PRIVATE fmt::fmt-header-only)
target_include_directories(raddle_explain_output SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_compile_options(raddle_explain_output PRIVATE -O1)

raddle_mlir_library(raddle_explain PRECOMPILED raddle_pass_headers
  SOURCES collect/add_probes.cpp collect/inventory.cpp collect/profile.cpp collect/survey.cpp
  LINK raddle_driver raddle_explain_output)
