raddle_mlir_library(raddle_target PRECOMPILED raddle_pass_headers
  SOURCES card.cpp occupancy.cpp targets.cpp
  LINK raddle_sched)
