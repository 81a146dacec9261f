raddle_mlir_library(raddle_search PRECOMPILED raddle_pass_headers
  SOURCES alternatives.cpp chooser.cpp cover.cpp part.cpp scout.cpp search.cpp shortlist.cpp sizes.cpp
          space.cpp tuner.cpp workbench.cpp workload.cpp
  LINK raddle_elements raddle_explain raddle_jit_core)
