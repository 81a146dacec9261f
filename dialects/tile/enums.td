#ifndef RADDLE_TILE_ENUMS
#define RADDLE_TILE_ENUMS

include "mlir/IR/EnumAttr.td"

def Tile_Access : I32EnumAttr<"Access", "what a kernel may do with an argument", [
    I32EnumAttrCase<"In", 0, "in">,
    I32EnumAttrCase<"Out", 1, "out">,
    I32EnumAttrCase<"InOut", 2, "inout">,
    I32EnumAttrCase<"Scratch", 3, "scratch">,
    I32EnumAttrCase<"Constant", 4, "constant">]> {
  let cppNamespace = "::raddle::tile";
}

def Tile_ReduceKind : I32EnumAttr<"ReduceKind", "how a reduction or an atomic combines elements", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Max", 1, "max">,
    I32EnumAttrCase<"Min", 2, "min">]> {
  let cppNamespace = "::raddle::tile";
}

#endif
