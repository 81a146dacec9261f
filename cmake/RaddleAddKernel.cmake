# raddle_add_kernel(<target> SOURCE <file.tile>
#                   [KERNEL <name>] [NAME <function>] [PARAMETERS <NAME=VALUE>...]
#                   [IMPORTS <file.tile>...] [SCHEDULE <KNOB=VALUE>...]
#                   [DIMENSIONS <NAME=LEAST:MOST>...] [TARGETS <sm_90a>...] [NO_FALLBACK]
#                   [TUNED] [GRAD <tensor>...] [GRAD_OUTPUTS <tensor>...]
#                   [GRAD_HALF forward|backward] [DETERMINISTIC])
#
# Compiles a kernel at build time into a static library, whose header <function>.h declares one C
# function. That is named like the target unless NAME is given. The library needs only
# raddle::runtime, and is rebuilt when the source, an import or the compiler changes.
function(raddle_add_kernel target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "NO_FALLBACK;TUNED;DETERMINISTIC"
                        "SOURCE;KERNEL;NAME;GRAD_HALF"
                        "PARAMETERS;IMPORTS;SCHEDULE;DIMENSIONS;TARGETS;GRAD;GRAD_OUTPUTS")
  if(DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "raddle_add_kernel(${target}) doesn't take '${ARG_UNPARSED_ARGUMENTS}'")
  endif()
  if(NOT DEFINED ARG_SOURCE)
    message(FATAL_ERROR "raddle_add_kernel(${target}) needs SOURCE <file.tile>")
  endif()
  if(NOT DEFINED ARG_GRAD AND (DEFINED ARG_GRAD_OUTPUTS OR DEFINED ARG_GRAD_HALF OR ARG_DETERMINISTIC))
    message(FATAL_ERROR "raddle_add_kernel(${target}) takes GRAD_OUTPUTS, GRAD_HALF and "
                        "DETERMINISTIC only with GRAD <tensor>...")
  endif()
  if(NOT DEFINED ARG_NAME)
    string(MAKE_C_IDENTIFIER "${target}" ARG_NAME)
  endif()
  cmake_path(ABSOLUTE_PATH ARG_SOURCE NORMALIZE)

  list(TRANSFORM ARG_PARAMETERS PREPEND -D)
  list(TRANSFORM ARG_SCHEDULE PREPEND -S)
  list(TRANSFORM ARG_TARGETS PREPEND --target=)
  list(TRANSFORM ARG_DIMENSIONS PREPEND --dim=)
  set(flags ${ARG_PARAMETERS} ${ARG_SCHEDULE} ${ARG_DIMENSIONS} ${ARG_TARGETS})
  set(sources "${ARG_SOURCE}")
  foreach(import IN LISTS ARG_IMPORTS)
    cmake_path(ABSOLUTE_PATH import NORMALIZE)
    list(APPEND flags "--import=${import}")
    list(APPEND sources "${import}")
  endforeach()
  if(DEFINED ARG_KERNEL)
    list(APPEND flags -k ${ARG_KERNEL})
  endif()
  if(DEFINED ARG_GRAD)
    list(JOIN ARG_GRAD , names)
    list(APPEND flags --grad=${names})
  endif()
  if(DEFINED ARG_GRAD_OUTPUTS)
    list(JOIN ARG_GRAD_OUTPUTS , names)
    list(APPEND flags --grad-outputs=${names})
  endif()
  if(DEFINED ARG_GRAD_HALF)
    list(APPEND flags --grad-half=${ARG_GRAD_HALF})
  endif()
  if(ARG_DETERMINISTIC)
    list(APPEND flags --deterministic)
  endif()
  if(ARG_NO_FALLBACK)
    list(APPEND flags --no-fallback)
  endif()
  # Otherwise a build would depend on what its user happens to have tuned.
  if(NOT ARG_TUNED)
    list(APPEND flags --ignore-tuning)
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/raddle_kernels/${target}")
  set(base "${folder}/${ARG_NAME}")
  add_custom_command(
    OUTPUT "${base}.c" "${base}.h"
    COMMAND ${CMAKE_COMMAND} -E make_directory "${folder}"
    COMMAND raddle::compiler compile "${ARG_SOURCE}" ${flags} --emit c --name "${ARG_NAME}"
            -o "${base}" --depfile "${base}.d" --ignore-cache
    DEPENDS ${sources} raddle::compiler raddle::jit
    DEPFILE "${base}.d"
    COMMENT "Compiling the kernel ${ARG_NAME}"
    VERBATIM)
  if(NOT CMAKE_C_COMPILER_LOADED)
    set_source_files_properties("${base}.c" PROPERTIES LANGUAGE CXX)
  endif()

  add_library(${target} STATIC "${base}.c" "${base}.h")
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${target} PUBLIC raddle::runtime)
endfunction()
