// What passes ask of an op, so that none keeps a list of ops.
#ifndef RADDLE_SCHED_INTERFACES
#define RADDLE_SCHED_INTERFACES

include "mlir/IR/OpBase.td"

class Sched_Interface<string name, string text> : OpInterface<name> {
  let cppNamespace = "::raddle::sched";
  let description = text;
}

class Sched_Flag<string name, string text> : InterfaceMethod<text, "bool", name, (ins), "", "return false;">;

def Sched_ChannelUse : Sched_Interface<"ChannelUse", "Works on a channel."> {
  let methods = [
    InterfaceMethod<"The channel.", "::mlir::Value", "getChannel">,
    Sched_Flag<"takesSlot", "Whether it moves its end of the channel on to the next slot.">,
    Sched_Flag<"signals", "Whether it hands a slot to the other end.">];
}

def Sched_RoleBound : Sched_Interface<"RoleBound", "Can run in only one kind of role."> {
  let methods = [InterfaceMethod<"That kind.", "::raddle::sched::RoleKind", "getRoleKind">];
}

def Sched_GlobalAccess : Sched_Interface<"GlobalAccess", "Moves a window of global memory."> {
  let methods = [
    InterfaceMethod<"The window.", "::mlir::Value", "getWindow">,
    Sched_Flag<"getAdd", "Whether it adds atomically.">,
    Sched_Flag<"getTma", "Whether TMA moves the elements, and not the threads.">,
    Sched_Flag<"isIndexed", "Whether a tile of indices picks the elements.">];
  let extraClassDeclaration = [{
    WindowOp getWindowOp();
    bool writes();
  }];
}

def Sched_AsyncMma : Sched_Interface<"AsyncMma", "Starts a product that outlasts the op."> {
  let methods = [InterfaceMethod<"The left operand.", "::mlir::Value", "getLhs">];
}

def Sched_LayoutRule : Sched_Interface<"LayoutRule",
    "Has layouts in which it moves no element between threads."> {
  defvar Layout = "std::optional<::raddle::sched::RegisterLayout>";
  defvar Given = "const ::raddle::sched::RegisterLayout &";
  let methods = [
    InterfaceMethod<"The result's layout when an operand has `source`, if one follows.", Layout,
                    "resultLayout", (ins Given:$source)>,
    InterfaceMethod<"The layout that suits `operand` when the result has `result`, if one follows.",
                    Layout, "operandLayout", (ins "::mlir::Value":$operand, Given:$result)>];
}

class Sched_Trait<string name> : NativeOpTrait<name> { let cppNamespace = "::raddle::sched"; }
def Sched_Waits : Sched_Trait<"Waits">;
def Sched_PerValue : Sched_Trait<"PerValue">;

#endif
