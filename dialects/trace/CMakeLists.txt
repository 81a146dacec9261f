raddle_tablegen(raddle_trace_generated ops.td
  dialect.h.inc "-gen-dialect-decls -dialect=trace"
  dialect.cpp.inc "-gen-dialect-defs -dialect=trace"
  types.h.inc "-gen-typedef-decls -typedefs-dialect=trace"
  types.cpp.inc "-gen-typedef-defs -typedefs-dialect=trace"
  ops.h.inc -gen-op-decls
  ops.cpp.inc -gen-op-defs)

raddle_mlir_library(raddle_trace SOURCES ops.cpp LINK MLIRSideEffectInterfaces
                                 DEPENDS raddle_trace_generated)
