raddle_mlir_library(raddle_gradient PRECOMPILED raddle_pass_headers
  SOURCES activity.cpp address.cpp adjoints.cpp arithmetic_rules.cpp builder.cpp cotangent.cpp
          cuts.cpp differentiate.cpp distribute.cpp fixed_point.cpp footprint.cpp gradient.cpp
          grafting.cpp grid.cpp group_steps.cpp halves.cpp interchange.cpp inversion.cpp merge_adds.cpp
          move_rules.cpp narrow_tapes.cpp nest.cpp places.cpp product_rules.cpp ragged.cpp
          regroup.cpp replay.cpp residuals.cpp retiling.cpp reverse_folds.cpp
          reverse_recurrences.cpp reverser.cpp rounds.cpp settle_sums.cpp split_sweeps.cpp
          support.cpp tape.cpp tensors.cpp tidy.cpp transposition.cpp versions.cpp
  LINK raddle_frontend raddle_passes)
