raddle_unit_test(sched_tests
                 SOURCES blackwell_test.cpp hopper_test.cpp movement_test.cpp register_layout_test.cpp
                 LINK raddle_driver raddle_runtime_core raddle_simulator)
