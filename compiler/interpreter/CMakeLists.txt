raddle_mlir_library(raddle_interpreter
  SOURCES bits.cpp compute.cpp interpreter.cpp memory.cpp outside.cpp printing.cpp reordering.cpp
  LINK raddle_frontend raddle_tile raddle_runtime_core)
