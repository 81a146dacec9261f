#include "compiler/lowering/core/idle_scalars.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/queries.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// Where the lowering reads a scalar. A window takes no code, so it is read where that is used.
SmallVector<Operation *> readersOf(Value scalar) {
  SmallVector<Operation *> readers;
  for (Operation *user : scalar.getUsers()) {
    if (isa<WindowOp>(user))
      llvm::append_range(readers, user->getUsers());
    else
      readers.push_back(user);
  }
  return readers;
}

bool isIdleIn(Value scalar, Operation *loop) {
  SmallVector<Operation *> readers = readersOf(scalar);
  auto runsLater = [&](Operation *reader) {
    for (Operation *around = loop;; around = around->getParentOp()) {
      Operation *beside = around->getBlock()->findAncestorOpInBlock(*reader);
      if (beside && around->isBeforeInBlock(beside))
        return true;
      if (around->getBlock() == scalar.getParentBlock())
        return isa<TicketsOp>(reader);
      if (beside && isa<AnyLoop>(around->getParentOp()))
        return true;
    }
  };
  return llvm::none_of(readers, [&](Operation *reader) { return loop->isAncestor(reader); }) &&
         llvm::any_of(readers, runsLater);
}

/// The integers that the role has computed when it reaches `loop`.
SmallVector<Value> scalarsBefore(Operation *loop) {
  SmallVector<Value> values;
  for (Operation *around = loop; !isa<RoleOp>(around); around = around->getParentOp()) {
    llvm::append_range(values, around->getBlock()->getArguments());
    for (Operation &op : llvm::make_range(around->getBlock()->begin(), around->getIterator()))
      llvm::append_range(values, op.getResults());
  }
  llvm::erase_if(values,
                 [](Value each) { return !each.getType().isInteger() || toHostExpr(each); });
  return values;
}

Type typeIn(Value variable) { return variable.getDefiningOp<LLVM::AllocaOp>().getElemType(); }

} // namespace

IdleScalars::IdleScalars(RoleOp role, int64_t most) {
  if (role.getKind() != RoleKind::Consumer)
    return;
  role.walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
    if (isOverWorkItems(loop))
      return WalkResult::advance();
    SmallVector<Value> idle = llvm::filter_to_vector(
        scalarsBefore(loop), [&](Value scalar) { return isIdleIn(scalar, loop); });
    if (raddle::contains<AsyncMma>(loop) && std::ssize(idle) > most) {
      for (Value scalar : idle)
        variables.try_emplace(scalar);
      idleIn[loop] = std::move(idle);
    }
    return WalkResult::skip();
  });
}

void IdleScalars::write(Emitter &emit, Value source, Value value) {
  emit.make<LLVM::StoreOp>(value, variables[source] = emit.allocate(value.getType()));
}

Value IdleScalars::read(Emitter &emit, Value source) const {
  Value variable = variables.lookup(source);
  return emit.make<LLVM::LoadOp>(typeIn(variable), variable);
}

void IdleScalars::parkAround(Emitter &emit, Operation *loop, Int lane,
                             function_ref<void()> lowerLoop) {
  SmallVector<Value> idle = idleIn.lookup(loop), registers;
  int64_t place = 0;
  for (Value source : idle) {
    Value value = read(emit, source);
    if (value.getType().getIntOrFloatBitWidth() < 32)
      value = emit.make<LLVM::ZExtOp>(emit.getI32Type(), value);
    for (Value word : emit.unpack(value, emit.getI32Type())) {
      if (int64_t own = place++ % warpSize)
        registers.back() = emit.select(lane == own, word, registers.back());
      else
        registers.push_back(word);
    }
  }
  lowerLoop();
  place = 0;
  auto nextWord = [&] {
    auto [which, own] = std::div(place++, warpSize);
    return emit.shuffle(NVVM::ShflKind::idx, registers[which], emit.i32(own));
  };
  for (Value source : idle) {
    Type type = typeIn(variables[source]);
    Value value = nextWord();
    if (type.isInteger(64))
      value = emit.ptx("mov.b64 $0, {$1, $2};", type, {value, nextWord()}, Effects::None)[0];
    emit.make<LLVM::StoreOp>(emit.resize(value, type), variables[source]);
  }
}

} // namespace raddle::lowering
