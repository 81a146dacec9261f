# The command compiles through the public API, so LLVM's code generator is shipped only once.
add_executable(raddle c_source.cpp compile.cpp explain.cpp files.cpp flags.cpp layout.cpp
                      layout_pictures.cpp layout_svg.cpp main.cpp named_kernel.cpp npy.cpp
                      problem.cpp progress.cpp run.cpp)
add_executable(raddle::compiler ALIAS raddle)
target_compile_options(raddle PRIVATE -O1)
target_link_libraries(raddle PRIVATE raddle::jit raddle_elements raddle_files raddle_layout
                                     ${CMAKE_DL_LIBS})
