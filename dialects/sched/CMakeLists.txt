raddle_tablegen(raddle_sched_generated sched.td
  dialect.h.inc "-gen-dialect-decls -dialect=sched"
  dialect.cpp.inc "-gen-dialect-defs -dialect=sched"
  attributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=sched"
  attributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=sched"
  types.h.inc "-gen-typedef-decls -typedefs-dialect=sched"
  types.cpp.inc "-gen-typedef-defs -typedefs-dialect=sched"
  ops.h.inc -gen-op-decls
  ops.cpp.inc -gen-op-defs)
raddle_tablegen(raddle_sched_enums enums.td enums.h.inc -gen-enum-decls enums.cpp.inc -gen-enum-defs)
raddle_tablegen(raddle_sched_interfaces interfaces.td
  interfaces.h.inc -gen-op-interface-decls
  interfaces.cpp.inc -gen-op-interface-defs)

raddle_mlir_library(raddle_sched
  SOURCES dialect.cpp ops.cpp register_layout.cpp
  LINK raddle_layout raddle_tile MLIRLoopLikeInterface
  DEPENDS raddle_sched_generated raddle_sched_enums raddle_sched_interfaces)
