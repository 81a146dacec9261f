# The front end needs only this part.
raddle_mlir_library(raddle_host_expr SOURCES host_expr.cpp LINK raddle_sched)

raddle_mlir_library(raddle_analysis PRECOMPILED raddle_pass_headers
  SOURCES access.cpp axis_groups.cpp bounds.cpp dependences.cpp folds.cpp linear_form.cpp
          queries.cpp ranges.cpp reference_shift.cpp running_maximum.cpp slice.cpp
  LINK raddle_host_expr raddle_target MLIRAnalysis MLIRDialectUtils MLIRTransformUtils)
