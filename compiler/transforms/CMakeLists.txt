raddle_mlir_library(raddle_transforms PRECOMPILED raddle_pass_headers
  SOURCES bound_loads.cpp context.cpp drop_prints.cpp fold_scales.cpp form_masks.cpp form_ramps.cpp
          guard_indices.cpp hoist_invariants.cpp knobs.cpp nest_ranges.cpp promote_sums.cpp
          relax_divisions.cpp resolve_views.cpp reuse_outer_values.cpp simplify.cpp
          stack_gathers.cpp tile_slicer.cpp widen_scaled_dots.cpp
  LINK raddle_analysis MLIRTransforms)
