// The sched dialect, its layouts and its types.
#ifndef RADDLE_SCHED_BASE
#define RADDLE_SCHED_BASE

include "dialects/sched/enums.td"
include "dialects/sched/interfaces.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferIntRangeInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Sched_Dialect : Dialect {
  let name = "sched";
  let cppNamespace = "::raddle::sched";
  let summary = "Tiles with layouts and homes, run by roles that channels join";
  let description = [{
    A kernel enters this dialect one decision at a time. Tiles in registers stay `tensor`s, with a
    layout as their encoding, so `arith`, `math` and `scf` serve as before. The kernel's attributes
    `sched.target`, `sched.tensors` and `sched.pins` hold all that the passes are told.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Sched_Op<string mnemonic, list<Trait> traits = []> : Op<Sched_Dialect, mnemonic, traits>;

// An op's effects name the window, buffer, columns or slot that it touches.
def Sched_Global : Resource<"::raddle::tile::GlobalResource">;
def Sched_Smem : Resource<"::raddle::sched::SmemResource">;
def Sched_Tmem : Resource<"::raddle::sched::TmemResource">;
def Sched_Sync : Resource<"::raddle::sched::SyncResource">;
class Sched_Read<Type type, Resource memory> : Arg<type, "", [MemRead<memory>]>;
class Sched_Written<Type type, Resource memory> : Arg<type, "", [MemWrite<memory>]>;
defvar Sched_Synchronizes = MemoryEffects<[MemWrite<Sched_Sync>]>;
defvar Sched_ComputesEffects = DeclareOpInterfaceMethods<MemoryEffectsOpInterface>;

class Sched_ChannelUseOp<string mnemonic, list<Trait> traits = [], code declarations = "",
                         code definitions = "">
    : Sched_Op<mnemonic, traits # [Sched_ChannelUse]> {
  let extraClassDeclaration = "ChannelOp getChannelOp();" # declarations;
  let extraClassDefinition = [{
    ChannelOp $cppClass::getChannelOp() { return getChannel().getDefiningOp<ChannelOp>(); }
  }] # definitions;
}

defvar Sched_GetWindowOp =
    "WindowOp $cppClass::getWindowOp() { return getWindow().getDefiningOp<WindowOp>(); }";

class Sched_Type<string name, string keyword> : TypeDef<Sched_Dialect, name> {
  let mnemonic = keyword;
}

def Sched_LayoutAttr : AttrDef<Sched_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "Which thread holds which element";
  let description = [{
    `#sched.layout<64x8, "(4,8,4):(128,1,16)", "(2,2):(64,8)">` gives the padded shape, then the
    thread and value modes, which map to column-major positions in it.
  }];
  let parameters = (ins AttrOrTypeParameter<"RegisterLayout", "", "const RegisterLayout &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Sched_LaneProgramAttr : AttrDef<Sched_Dialect, "LaneProgram"> {
  let mnemonic = "lanes";
  let summary = "Byte permutations and shuffles that the lanes of a warp run together";
  let description = [{
    `#sched.lanes<[prmt 0, 1 [12816, 30292], shfl 2 [1]] gives [3]>` lists the steps, each with its
    operands and one period of its table, and then the words that make up the result.
  }];
  let parameters = (ins AttrOrTypeParameter<"LaneProgram", "", "const LaneProgram &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Sched_BufferType : Sched_Type<"Buffer", "buffer"> {
  let summary = "a swizzled matrix in shared memory";
  let description = [{
    `!sched.buffer<tensor<100x64xbf16>, 128x64, axis 1, swizzle 128>` gives the tile, its padded
    shape, the contiguous axis and the width of a slab in bytes. `order "(2,4,2):(1,4,2)"` may
    follow, where elements don't keep their order within a chunk. A vector is a matrix's first row.
  }];
  let parameters = (ins "::mlir::RankedTensorType":$tile, "SharedLayout":$layout);
  let hasCustomAssemblyFormat = 1;
}

def Sched_WindowType : Sched_Type<"Window", "window"> {
  let summary = "the place of a tile or scalar in a tensor argument";
  let parameters = (ins "::mlir::Type":$content);
  let assemblyFormat = "`<` $content `>`";
}

def Sched_PendingType : Sched_Type<"Pending", "pending"> {
  let summary = "the result of an MMA that may still be running";
  let parameters = (ins "::mlir::RankedTensorType":$tile);
  let assemblyFormat = "`<` $tile `>`";
}

def Sched_ColumnsType : Sched_Type<"Columns", "columns"> {
  let summary = "a matrix in TMEM, one row in each lane";
  let parameters = (ins "::mlir::RankedTensorType":$tile);
  let assemblyFormat = "`<` $tile `>`";
}

def Sched_ScratchType : Sched_Type<"Scratch", "scratch"> { let summary = "plain shared memory"; }
def Sched_ChannelType : Sched_Type<"Channel", "channel"> { let summary = "a ring of slots"; }
def Sched_MailboxType : Sched_Type<"Mailbox", "mailbox"> { let summary = "a ring of scalars"; }
def Sched_SlotType : Sched_Type<"Slot", "slot"> { let summary = "one stage of a channel"; }

def Sched_Tile : StaticShapeTensorOf<[AnyType]>;

#endif
