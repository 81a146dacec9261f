raddle_mlir_library(raddle_passes PRECOMPILED raddle_pass_headers
  SOURCES context.cpp knobs.cpp pipeline.cpp remarks.cpp layout/assign_layouts.cpp
          layout/defer_sums.cpp layout/lane_planner.cpp layout/layout_rules.cpp
          layout/lower_movement.cpp layout/movement.cpp layout/permute_depth.cpp
          loops/alternate_warpgroups.cpp loops/issue_ahead.cpp loops/list_scheduler.cpp
          loops/load_ahead.cpp loops/loop_rotation.cpp loops/pipeline_loops.cpp
          loops/split_masked_loops.cpp memory/buffered_loads.cpp memory/buffers.cpp
          memory/form_channels.cpp memory/plan_shared_memory.cpp
          memory/synchronize.cpp memory/tma_stores.cpp mma/choose_consumers.cpp mma/mma_tiling.cpp
          mma/promote_sums.cpp mma/select_mmas.cpp mma/split_accumulators.cpp mma/tile_slicer.cpp
          mma/widen_scaled_dots.cpp prepare/bound_loads.cpp prepare/fold_scales.cpp
          prepare/form_masks.cpp prepare/form_ramps.cpp prepare/hoist_invariants.cpp
          prepare/relax_divisions.cpp prepare/resolve_views.cpp prepare/stack_gathers.cpp
          tile/drop_prints.cpp tile/guard_indices.cpp tile/nest_ranges.cpp
          tile/reuse_outer_values.cpp tile/simplify.cpp tile/split_blocks.cpp tmem/pair_blocks.cpp
          tmem/plan_tensor_memory.cpp tmem/resident_sums.cpp tmem/use_tensor_memory.cpp
          work/budget_registers.cpp work/map_work.cpp work/specialize_warps.cpp work/work_order.cpp
  LINK raddle_model MLIRControlFlowDialect MLIRTransforms)
