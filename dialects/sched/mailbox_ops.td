// Mailboxes: how a scalar that the consumers compute from tiles reaches the other roles.
include "dialects/sched/base.td"

def Sched_MailboxOp : Sched_Op<"mailbox"> {
  let summary = "Declares a ring of scalars, from one `send` to one `receive`";
  let results = (outs Res<Sched_MailboxType, "", [MemAlloc<Sched_Sync>]>:$result);
  let builders = [OpBuilder<(ins), [{ $_state.addTypes($_builder.getType<MailboxType>()); }]>];
  let skipDefaultBuilders = 1;
  let assemblyFormat = "attr-dict";
  let extraClassDeclaration = [{
    /// Its shared memory.
    static constexpr int64_t bytes = 48;
  }];
}

def Sched_SendOp : Sched_Op<"send", [Sched_Waits]> {
  let summary = "Puts a scalar in a mailbox, once that has room";
  let arguments = (ins AnyType:$value, Sched_Written<Sched_MailboxType, Sched_Sync>:$mailbox);
  let assemblyFormat = "$value `to` $mailbox attr-dict `:` type($value)";
}

def Sched_ReceiveOp : Sched_Op<"receive", [Sched_Waits]> {
  let summary = "Waits for the next scalar in a mailbox";
  let arguments = (ins Sched_Written<Sched_MailboxType, Sched_Sync>:$mailbox);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$mailbox attr-dict `:` type($result)";
}
