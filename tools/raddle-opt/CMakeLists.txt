add_executable(raddle-opt main.cpp)
target_link_libraries(raddle-opt PRIVATE raddle_passes MLIROptLib MLIRTransforms LLVMRemarks)
target_precompile_headers(raddle-opt REUSE_FROM raddle_pass_headers)
# The precompiled header was built for a library.
target_compile_options(raddle-opt PRIVATE -fPIC)
