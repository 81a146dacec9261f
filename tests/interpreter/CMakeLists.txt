raddle_unit_test(interpreter_tests SOURCES interpreter_test.cpp numbers_test.cpp selection_test.cpp
  LINK raddle_frontend raddle_interpreter)
