// The trace dialect: clock readings that a kernel writes down as it runs.
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Trace_Dialect : Dialect {
  let name = "trace";
  let cppNamespace = "::raddle::trace";
  let summary = "Probes that record when each actor of a scheduled kernel did what";
  let useDefaultTypePrinterParser = 1;
}

def Trace_LogType : TypeDef<Trace_Dialect, "Log"> {
  let mnemonic = "log";
  let summary = "an actor's place in its log";
}

class Trace_Op<string mnemonic> : Op<Trace_Dialect, mnemonic, [MemoryEffects<[MemWrite]>]>;

def Trace_OpenOp : Trace_Op<"open"> {
  let summary = "Starts a log for each actor of a role or a warp range";
  let description = [{
    `storage` is a scratch tensor of logs, laid out as dialects/trace/log.h says. Actor i of CTA b
    has the log numbered `first + b · stride + i`. Only the first few CTAs write theirs.
  }];
  let arguments = (ins AnyType:$storage, I64Attr:$first, I64Attr:$stride);
  let results = (outs Trace_LogType:$log);
  let assemblyFormat = "$storage `from` $first `stride` $stride attr-dict `:` type($storage)";
}

def Trace_MarkOp : Trace_Op<"mark"> {
  let summary = "Notes the clock, and that the actor is at `site` until its next mark";
  let description = [{ A log that is full takes no more. }];
  let arguments = (ins Trace_LogType:$log, ConfinedAttr<I32Attr, [IntPositive]>:$site);
  let assemblyFormat = "$log `at` $site attr-dict";
}

def Trace_CloseOp : Trace_Op<"close"> {
  let summary = "Notes when the actor ended";
  let arguments = (ins Trace_LogType:$log);
  let assemblyFormat = "$log attr-dict";
}
