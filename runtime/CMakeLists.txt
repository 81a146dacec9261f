# The runtime without its C API, which the simulator and the compiler link too.
raddle_library(
  raddle_runtime_core
  SOURCES arguments.cpp artifact.cpp c_boundary.cpp describe.cpp device.cpp encoding.cpp
          evaluate.cpp kernel.cpp launch.cpp narrow_floats.cpp overlap.cpp ranking.cpp
          recent_launches.cpp tensor.cpp timing.cpp verify.cpp
  LINK fmt::fmt-header-only)
target_include_directories(raddle_runtime_core PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(raddle_runtime_core PUBLIC RADDLE_VERSION="${PROJECT_VERSION}")

# raddle_shared_library(name [ABI n] SOURCES ... LINK ...): libraddle_<name>.so, which exports only
# C. One that programs link has the number of its ABI in its name.
function(raddle_shared_library name)
  cmake_parse_arguments(ARG "" "ABI" "SOURCES;LINK" ${ARGN})
  set(target raddle_${name}_shared)
  add_library(${target} SHARED ${ARG_SOURCES})
  add_library(raddle::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME raddle_${name} EXPORT_NAME ${name})
  if(ARG_ABI)
    set_target_properties(${target} PROPERTIES SOVERSION ${ARG_ABI})
  endif()
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${target} PRIVATE ${ARG_LINK})
  target_link_options(${target} PRIVATE -Wl,-z,defs -Wl,--exclude-libs,ALL
                      -Wl,--version-script=${PROJECT_SOURCE_DIR}/runtime/exports.map)
endfunction()

raddle_library(raddle_cuda_driver SOURCES cuda_driver.cpp LINK raddle_runtime_core ${CMAKE_DL_LIBS})
target_include_directories(raddle_cuda_driver SYSTEM PUBLIC ${RADDLE_CUDA_INCLUDE_DIR})

raddle_shared_library(runtime ABI 1 SOURCES c_api.cpp cuda_device.cpp cuda_library.cpp
                      cuda_tensor_map.cpp open_device.cpp LINK raddle_cuda_driver)
