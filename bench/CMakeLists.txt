add_executable(launch_cost launch_cost.cpp)
target_link_libraries(launch_cost PRIVATE raddle::jit raddle_cuda_driver)

raddle_mlir_library(raddle_fit_model PRECOMPILED raddle_pass_headers SOURCES fit_model.cpp
                    LINK raddle_search)
add_executable(fit_model ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(fit_model PRIVATE raddle_fit_model)
