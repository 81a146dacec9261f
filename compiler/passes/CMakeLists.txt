raddle_mlir_library(raddle_passes PRECOMPILED raddle_pass_headers
  SOURCES context.cpp count_limit.cpp knobs.cpp pipeline.cpp remarks.cpp layout/assign_layouts.cpp
          layout/defer_reductions.cpp layout/lane_planner.cpp layout/layout_rules.cpp
          layout/lower_movement.cpp layout/movement.cpp layout/permute_depth.cpp
          layout/reductions.cpp loops/expander.cpp loops/guard_data_masks.cpp
          loops/list_scheduler.cpp loops/loop_graph.cpp loops/loop_rotation.cpp
          loops/modulo_scheduler.cpp loops/poll_ahead.cpp loops/schedule_loops.cpp
          loops/split_masked_loops.cpp loops/straight_code.cpp memory/buffered_loads.cpp
          memory/buffer_short_loops.cpp memory/buffers.cpp memory/form_channels.cpp
          memory/held_tiles.cpp memory/keep_reread_rows.cpp memory/picked_rows.cpp
          memory/plan_shared_memory.cpp memory/shared_operands.cpp memory/shared_rings.cpp
          memory/slow_loads.cpp memory/staged_stores.cpp memory/stream_quantized.cpp
          memory/synchronize.cpp mma/choose_consumers.cpp mma/mma_tiling.cpp mma/operands.cpp mma/promote_sums.cpp mma/seesaw.cpp
          mma/seesaw_parts.cpp mma/select_mmas.cpp mma/split_accumulators.cpp mma/tile_slicer.cpp
          mma/widen_scaled_dots.cpp prepare/bound_loads.cpp prepare/compact_loops.cpp
          prepare/element_picker.cpp prepare/fold_scales.cpp prepare/form_masks.cpp
          prepare/form_ramps.cpp prepare/hoist_invariants.cpp prepare/narrow_arithmetic.cpp prepare/relax_alignments.cpp
          prepare/relax_divisions.cpp prepare/resolve_views.cpp prepare/split_branching_loops.cpp
          prepare/stack_gathers.cpp prepare/unroll_loops.cpp tile/drop_gradients.cpp
          tile/drop_prints.cpp tile/mark_rounds.cpp
          tile/count_parts.cpp tile/find_unused_rows.cpp tile/guard_indices.cpp tile/join_parts.cpp
          tile/nest_ranges.cpp tile/pack_rows.cpp tile/repack_operands.cpp tile/slice_items.cpp
          tile/split_reductions.cpp tile/expand_sorts.cpp
          tile/reuse_outer_values.cpp tile/simplify.cpp tile/split_blocks.cpp tmem/pair_blocks.cpp
          tmem/plan_tensor_memory.cpp tmem/resident_sums.cpp tmem/use_tensor_memory.cpp
          work/await_predecessor.cpp work/budget_registers.cpp work/defer_stores.cpp work/item_sequence.cpp
          work/load_constants_early.cpp work/map_work.cpp work/prefetch_constants.cpp
          work/specialize_warps.cpp work/work_order.cpp
  LINK raddle_model MLIRControlFlowDialect MLIRTransforms)
