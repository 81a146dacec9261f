raddle_mlir_library(raddle_explainer PRECOMPILED raddle_pass_headers
  SOURCES artifact_builder.cpp explainer.cpp jit_kernel.cpp
  LINK raddle_search)

raddle_shared_library(jit ABI 1 SOURCES c_api.cpp fragments.cpp outputs.cpp pass_flags.cpp
                      LINK raddle_explainer)
target_link_libraries(raddle_jit_shared PUBLIC raddle::runtime)
# The disk cache tells one build of the compiler from another by this.
target_link_options(raddle_jit_shared PRIVATE -Wl,--build-id=sha1)
