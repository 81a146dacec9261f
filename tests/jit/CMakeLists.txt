raddle_unit_test(jit_test SOURCES elements_test.cpp host_test.cpp jit_test.cpp tuning_test.cpp
                 LINK raddle::jit raddle_compiler_thread raddle_elements raddle_files)
raddle_unit_test(choice_test SOURCES choice_test.cpp LINK raddle::jit)
raddle_unit_test(limits_test SOURCES allocations.cpp limits_test.cpp
                 LINK raddle::jit fmt::fmt-header-only GTest::gmock)
