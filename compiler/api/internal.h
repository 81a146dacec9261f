// What the JIT's library exports only for the raddle command, which links no MLIR. Not public.
#pragma once

#include "raddle/raddle.h"

#include <array>
#include <string_view>

namespace raddle::jit {

/// The ways that threads hold a tile of an MMA.
enum class Fragment : uint8_t { Accumulator, LeftOperand, WholeRows };

/// In the order of `Fragment`.
inline constexpr std::array<std::string_view, 3> fragmentNames{"accumulator", "left_operand",
                                                               "whole_rows"};

} // namespace raddle::jit

/// Gives the (thread, value) layout in which one warpgroup holds a tile, for a product of `type`.
/// `rows` and `columns` go in as the tile's extents, or 0 for those of the narrowest instruction,
/// and come out padded to what the threads cover.
extern "C" RADDLE_API raddle_status raddle_internal_fragment(raddle::jit::Fragment fragment,
                                                             const char *target, const char *type,
                                                             int64_t *rows, int64_t *columns,
                                                             raddle_bytes **layout);

/// Parses MLIR's flags for printing, timing and reproducing passes, for all later compilations.
/// `flags[0]` is the program's name. Returns false, after a message, if a flag is unknown.
extern "C" RADDLE_API bool raddle_internal_set_pass_flags(int count, const char *const *flags);
