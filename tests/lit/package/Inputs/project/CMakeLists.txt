cmake_minimum_required(VERSION 3.20)
project(Scaling LANGUAGES C)
find_package(raddle 0.1 REQUIRED)

raddle_add_kernel(scaling SOURCE kernels.tile KERNEL second NAME scale PARAMETERS by=4 last=doubled
                  IMPORTS doubled.tile SCHEDULE persistent=false TARGETS sm_90a NO_FALLBACK)
add_executable(main main.c)
target_link_libraries(main PRIVATE scaling)

set(common SOURCE squared.tile GRAD x w TARGETS sm_90a NO_FALLBACK)
raddle_add_kernel(both ${common})
raddle_add_kernel(backward ${common} GRAD_OUTPUTS y GRAD_HALF backward DETERMINISTIC)
add_executable(gradients gradients.c)
target_link_libraries(gradients PRIVATE both backward)
