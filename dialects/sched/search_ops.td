// Searches of a range for the indices that meet a condition.

include "dialects/sched/base.td"

// The body reads only what the kernel doesn't write, and the lanes of a warp run it for different
// indices at once.
class Sched_SearchOp<string mnemonic, string text> : Sched_Op<mnemonic, [
    RecursiveMemoryEffects, SingleBlock,
    DeclareOpInterfaceMethods<InferIntRangeInterface, ["inferResultRanges"]>]> {
  let summary = text;
  let arguments = (ins I64:$first, I64:$end);
  let results = (outs I64:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$first `to` $end attr-dict-with-keyword $region";
}

def Sched_FindOp
    : Sched_SearchOp<"find", "The first index before `end` that its body takes, or else `end`">;
def Sched_CountOp : Sched_SearchOp<"count", "How many indices before `end` its body takes">;

def Sched_TakeOp : Sched_Op<"take", [Pure, Terminator, ParentOneOf<["FindOp", "CountOp"]>]> {
  let summary = "Ends a search's body, and says whether it takes the index";
  let arguments = (ins I1:$condition);
  let assemblyFormat = "$condition attr-dict";
}
