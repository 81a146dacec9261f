raddle_tablegen(raddle_tile_generated ops.td
  dialect.h.inc "-gen-dialect-decls -dialect=tile"
  dialect.cpp.inc "-gen-dialect-defs -dialect=tile"
  types.h.inc "-gen-typedef-decls -typedefs-dialect=tile"
  types.cpp.inc "-gen-typedef-defs -typedefs-dialect=tile"
  ops.h.inc "-gen-op-decls"
  ops.cpp.inc "-gen-op-defs")
raddle_tablegen(raddle_tile_enums enums.td
  enums.h.inc "-gen-enum-decls"
  enums.cpp.inc "-gen-enum-defs")

raddle_mlir_library(raddle_tile
  SOURCES dialect.cpp kernel_ops.cpp memory_ops.cpp compute_ops.cpp bit_ops.cpp shape_ops.cpp
          gradient_ops.cpp element_flow.cpp
  LINK MLIRDialectUtils MLIRInferIntRangeInterface MLIRSideEffectInterfaces
  DEPENDS raddle_tile_generated raddle_tile_enums)
