add_subdirectory(raddle)
add_subdirectory(raddle-opt)
