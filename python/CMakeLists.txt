# Lays out the package under python/ in the build tree, and installs its binaries for a wheel.

find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
  # DLPack's makers publish its header in this wheel. Debian's is from before version 1.
  execute_process(COMMAND ${Python_EXECUTABLE} -c "from importlib.metadata import distribution
print(distribution('apache-tvm-ffi').locate_file('tvm_ffi/include/dlpack'))"
                  OUTPUT_VARIABLE dlpack OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT nanobind_FOUND OR NOT dlpack)
  if(SKBUILD)
    message(FATAL_ERROR "The wheel needs Python's headers (on Debian, python3-dev), and the "
                        "packages in the [build-system] table of pyproject.toml")
  endif()
  message(STATUS "Skipping the Python package: it needs Python's headers, and the packages of "
                 "scripts/requirements/build.txt")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/raddle)
nanobind_add_module(raddle_python NB_SUPPRESS_WARNINGS
                    binding/direct_call.cpp binding/dlpack.cpp binding/kernel.cpp binding/module.cpp
                    binding/tensor.cpp binding/torch.cpp)
# A copy, which scripts/bundle packs too.
file(COPY ${dlpack} DESTINATION ${PROJECT_BINARY_DIR}/third_party)
target_include_directories(raddle_python SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/third_party)
target_include_directories(raddle_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(raddle_python PRIVATE raddle::jit raddle::runtime)
# A RUNPATH would hide the interpreter's own RPATH. Under conda, the system's older libstdc++ would
# then be loaded, and a later `import torch` would fail.
target_link_options(raddle_python PRIVATE LINKER:--disable-new-dtags)
set_target_properties(raddle_python PROPERTIES OUTPUT_NAME _native
                                               LIBRARY_OUTPUT_DIRECTORY ${package})

# Links, so that an edit to the package or to a kernel needs no build.
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS raddle/*.py raddle/*.pyi raddle/py.typed raddle/ops
     raddle/runtime raddle/torch)
foreach(source IN LISTS sources ITEMS ${PROJECT_SOURCE_DIR}/examples/kernels
                                      ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

# Only for a wheel, where the package's folder is the prefix of a whole installation.
set_target_properties(raddle_python PROPERTIES INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
install(TARGETS raddle_python DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples/kernels DESTINATION . COMPONENT python
        EXCLUDE_FROM_ALL)
