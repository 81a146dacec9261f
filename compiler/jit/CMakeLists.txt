raddle_library(raddle_elements SOURCES elements.cpp LINK raddle_runtime_core LLVMSupport)
target_include_directories(raddle_elements SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})

raddle_library(raddle_compiler_thread SOURCES compiler_thread.cpp
               LINK raddle_runtime_core LLVMSupport Threads::Threads)
target_include_directories(raddle_compiler_thread SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})

raddle_library(raddle_files SOURCES cache_folder.cpp cache_store.cpp staged_file.cpp
               LINK raddle_runtime_core LLVMSupport)
target_include_directories(raddle_files SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})

raddle_mlir_library(raddle_jit_core PRECOMPILED raddle_pass_headers
  SOURCES code_cache.cpp compilation.cpp recipe.cpp tuning_records.cpp
  LINK raddle_compiler_thread raddle_driver raddle_files raddle_gradient raddle_interpreter)
