raddle_mlir_library(raddle_model PRECOMPILED raddle_pass_headers
  SOURCES actors.cpp banks.cpp costs.cpp counts.cpp estimate.cpp formula.cpp resources.cpp scalar_tracer.cpp sketcher.cpp
          timeline_sim.cpp traffic.cpp
  LINK raddle_analysis)
