// Every op of the tile dialect, by topic.

include "dialects/tile/kernel_ops.td"
include "dialects/tile/memory_ops.td"
include "dialects/tile/compute_ops.td"
include "dialects/tile/bit_ops.td"
include "dialects/tile/shape_ops.td"
include "dialects/tile/gradient_ops.td"
include "dialects/tile/debug_ops.td"
