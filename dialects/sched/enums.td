#ifndef RADDLE_SCHED_ENUMS
#define RADDLE_SCHED_ENUMS

include "mlir/IR/EnumAttr.td"

// A producer does no work of its own. Its warp ranges are loaders, transposers and issuers.
def Sched_RoleKind : I32EnumAttr<"RoleKind", "what a role or a warp range does", [
    I32EnumAttrCase<"Producer", 0, "producer">,
    I32EnumAttrCase<"Loader", 1, "loader">,
    I32EnumAttrCase<"Transposer", 2, "transposer">,
    I32EnumAttrCase<"Issuer", 3, "issuer">,
    I32EnumAttrCase<"Rescaler", 4, "rescaler">,
    I32EnumAttrCase<"Consumer", 5, "consumer">]> {
  let cppNamespace = "::raddle::sched";
}

#endif
