// Hopper's warpgroup MMAs.
#include "compiler/analysis/queries.h"
#include "compiler/lowering/core/op_lowerings.h"
#include "compiler/lowering/mma/tensor_cores.h"
#include "compiler/lowering/mma/wait_counts.h"
#include "compiler/model/resources.h"
#include "compiler/passes/mma/mma_tiling.h"

#include "llvm/Support/FormatVariadic.h"

#include <map>

namespace raddle::wgmma {
using namespace lowering;
using namespace sched;
namespace {

std::map<Coordinate, int64_t> valuesByCoordinate(const RegisterLayout &layout) {
  std::map<Coordinate, int64_t> values;
  for (int64_t value : llvm::seq(layout.valueCount()))
    values[layout.valueCoordinate(value)] = value;
  return values;
}

/// The values of a tile that make up one atom's fragment, at a row and a column.
SmallVector<int64_t> fragmentAt(const std::map<Coordinate, int64_t> &values,
                                const RegisterLayout &atom, int64_t row, int64_t column) {
  return llvm::map_to_vector(llvm::seq(atom.valueCount()), [&](int64_t value) {
    Coordinate step = atom.valueCoordinate(value);
    return values.at({row + step[0], column + step[1]});
  });
}

std::string waitText(int64_t groupsLeft) {
  return llvm::formatv("wgmma.wait_group.sync.aligned {0};", groupsLeft);
}

/// ptxas wants one instruction to fit the registers that a thread starts with, whatever it takes
/// from the producer later.
int64_t widestInstruction(const MmaAtom &atom, int64_t columns, Lowering &lowering) {
  constexpr int64_t besideResults = 30;
  int64_t warpgroups = 0;
  for (RoleOp role : lowering.kernel.getOps<RoleOp>())
    warpgroups += role.getTotalWarpgroups();
  int64_t width = atom.maxColumns;
  while (std::min(width, columns) * atom.rows() / warpgroupSize + besideResults >
         evenRegisters(lowering.target, warpgroups))
    width /= 2;
  return width;
}

/// Keeps the registers of a left operand that is made in a loop from being hoisted out of it, where
/// they are the same in each iteration. ptxas 13.0 would then give them to another MMA.
class LoopAnchor {
public:
  /// `before` are the blocks that precede the loop; null if there is no loop.
  LoopAnchor(Emitter &emit, const DenseSet<Block *> *before) : emit(emit), before(before) {}

  Value hold(Value word) {
    if (!before || !isInvariant(word))
      return word;
    // The grid has one row, so this is a zero that ptxas must compute in each iteration.
    if (!zero) {
      auto read = [&](StringRef name) {
        return emit.wrap(emit.ptx(("mov.u32 $0, " + name + ";").str(), emit.getI32Type(), {})[0]);
      };
      zero = read("%clock") & (read("%nctaid.y") - 1);
    }
    return emit.make<LLVM::XOrOp>(word, zero);
  }

private:
  bool isInvariant(Value value) {
    if (before->contains(value.getParentBlock()))
      return true;
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Operation *op = value.getDefiningOp();
    bool result = op && isMemoryEffectFree(op) &&
                  llvm::all_of(op->getOperands(), [&](Value each) { return isInvariant(each); });
    return known[value] = result;
  }

  Emitter &emit;
  const DenseSet<Block *> *before;
  DenseMap<Value, bool> known;
  Value zero;
};

/// Writes the instructions of an MMA as a single piece of inline PTX, so that nothing can come
/// between them and their fence. The accumulators are its first operands.
class GroupWriter {
public:
  GroupWriter(Lowering &lowering, MmaOp op, LoopAnchor &anchor)
      : lowering(lowering), op(op), anchor(anchor), element(tileOf(op.getLhs()).getElementType()),
        atom(*lowering.target.mmaAtom(element)), tiling(op, lowering.target),
        width(widestInstruction(atom, tiling.groupColumns(), lowering)),
        accumulators(valuesByCoordinate(tiling.accumulator())) {
    SmallVector<Int> corner = lowering.threadCoordinate(tiling.accumulator(), warpgroupSize);
    rhsOperand = addInput(descriptorAddress(lowering, op.getRhs(), 1, corner[1]));
    if (isa<BufferType>(op.getLhs().getType()))
      lhsOperand = addInput(descriptorAddress(lowering, op.getLhs(), 0, corner[0]));
    else
      prepareLhsRegisters();
  }

  /// The part of the depth from `first` to `end`. The last part commits the group.
  void write(int64_t first, int64_t end) {
    text = "{\n\t.reg .b32 low;\n\t.reg .b64 lhs, rhs;\n\twgmma.fence.sync.aligned;\n";
    for (int64_t depth = first; depth < end; depth += atom.depth)
      for (int64_t row = 0; row < tiling.groupRows(); row += atom.rows())
        for (int64_t column = 0; column < tiling.groupColumns(); column += width)
          writeInstruction(row, column, depth);
    if (end == tileOf(op.getLhs()).getDimSize(1))
      text += "\twgmma.commit_group.sync.aligned;\n";
    text += "\t}";
  }

  std::string text;
  Registers inputs;       ///< The operands after the accumulators.
  Registers lhsRegisters; ///< Those of `inputs` that the MMA goes on reading.

private:
  int64_t addInput(Value value) {
    inputs.push_back(value);
    return std::ssize(accumulators) + std::ssize(inputs) - 1;
  }

  void prepareLhsRegisters() {
    lhsValues = paddedWithZeros(lowering, op.getLhs(), atom.depth);
    // The operand's own layout may take the depth in another order, as its buffer then does.
    lhsPositions = valuesByCoordinate(tiling.lhs(tileOf(op.getLhs()).getDimSize(1)));
  }

  std::string lhsFragment(int64_t row, int64_t depth) {
    auto elements = llvm::map_to_vector(fragmentAt(lhsPositions, *atom.lhs, row, depth),
                                        [&](int64_t value) { return lhsValues[value]; });
    SmallVector<Value> words = lowering.emit.pack(elements);
    for (Value &word : words)
      word = anchor.hold(word);
    // LLVM would let a constant's register serve for other things while the MMA still reads it.
    if (llvm::any_of(elements, [](Value element) { return matchPattern(element, m_Constant()); }))
      for (Value &word : words)
        word = lowering.emit.ptx("mov.b32 $0, $1;", word.getType(), word, Effects::None).front();
    lhsRegisters.append(words);
    return operandList(llvm::map_to_vector(words, [&](Value word) { return addInput(word); }));
  }

  /// Sets the register `name` to the descriptor of a buffer's part, and returns whether the
  /// instruction must read it transposed.
  bool writeDescriptor(StringRef name, Value buffer, int64_t operand, int depthAxis, int64_t depth,
                       int64_t other) {
    SharedLayout layout = cast<BufferType>(buffer.getType()).getLayout();
    uint64_t descriptor = matrixDescriptor(
        layout, depthAxis, layout.offsets(depthAxis)(depth) + layout.offsets(1 - depthAxis)(other));
    text += llvm::formatv("\tadd.s32 low, ${0}, {1:x};\n\tmov.b64 {2}, {{low, {3:x}};\n", operand,
                          llvm::Lo_32(descriptor), name, llvm::Hi_32(descriptor));
    return layout.contiguousAxis != depthAxis;
  }

  void writeInstruction(int64_t row, int64_t column, int64_t depth) {
    int64_t columns = std::min(width, tiling.groupColumns() - column);
    SmallVector<int64_t> results;
    for (int64_t step = 0; step < columns; step += atom.columnStep())
      results.append(fragmentAt(accumulators, atom.accumulator, row, column + step));

    std::string lhs = "lhs", transposes;
    if (lhsValues.empty())
      transposes += writeDescriptor(lhs, op.getLhs(), lhsOperand, 1, depth, row) ? ", 1" : ", 0";
    else
      lhs = lhsFragment(row, depth);
    transposes += writeDescriptor("rhs", op.getRhs(), rhsOperand, 0, depth, column) ? ", 1" : ", 0";
    bool accumulates = op.getAcc() || depth > 0;
    std::string immediates =
        element.isInteger() ? "" : ", 1, 1" + (atom.transposes ? transposes : "");
    text += llvm::formatv(
        "\twgmma.mma_async.sync.aligned.m{0}n{1}k{2}.{3}.{4}.{5} {6}, {7}, rhs, {8}{9};\n",
        atom.rows(), columns, atom.depth, element.isInteger() ? "satfinite.s32" : "f32",
        ptxNameOf(element), ptxNameOf(tileOf(op.getRhs()).getElementType()), operandList(results),
        lhs, static_cast<int>(accumulates), immediates);
  }

  Lowering &lowering;
  MmaOp op;
  LoopAnchor &anchor;
  Type element;
  const MmaAtom &atom;
  MmaTiling tiling;
  int64_t width;
  std::map<Coordinate, int64_t> accumulators, lhsPositions;
  Registers lhsValues;
  int64_t lhsOperand = 0, rhsOperand = 0;
};

/// Lowers each MMA to one commit group, and each wait to a count of the groups issued since.
class WgmmaLowering : public Lowering {
public:
  using Lowering::Lowering;

private:
  bool lowerTargetOp(Operation *op) override {
    if (auto mma = dyn_cast<MmaOp>(op))
      lowerMma(mma);
    else if (auto await = dyn_cast<AwaitOp>(op))
      lowerAwait(await);
    return isa<MmaOp, AwaitOp>(op);
  }

  void lowerMma(MmaOp op) {
    constexpr int64_t atomsInPiece = 2;
    RankedTensorType lhs = tileOf(op.getLhs());
    int64_t depth = lhs.getDimSize(1);
    int64_t step =
        op.getInterleaved() ? atomsInPiece * target.mmaAtom(lhs.getElementType())->depth : depth;
    Registers sums = op.getAcc() ? get(op.getAcc()) : Registers();
    Registers held = operandsInFlight.lookup(op.getAcc());
    Operation *loop = op->getParentOfType<AnyLoop>();
    bool isMadeInLoop = loop && loop->isAncestor(op.getLhs().getParentBlock()->getParentOp());
    LoopAnchor anchor(emit, isMadeInLoop ? &blocksBefore[loop] : nullptr);
    for (int64_t first = 0; first < depth; first += step) {
      GroupWriter group(*this, op, anchor);
      group.write(first, std::min(depth, first + step));
      unsigned tied = sums.size();
      sums.append(group.inputs);
      SmallVector<Type> results(layoutOf(op).valueCount(), registerType(op));
      sums = Registers(emit.ptx(group.text, results, sums, Effects::Memory, tied));
      held.append(group.lhsRegisters);
    }
    set(op, sums);
    operandsInFlight[op] = held;
  }

  void finishMmas(MutableArrayRef<Value> accumulators) override {
    SmallVector<Type> types(accumulators.size(), accumulators.front().getType());
    llvm::copy(
        emit.ptx(waitText(0), types, ValueRange(accumulators), Effects::Memory, types.size()),
        accumulators.begin());
  }

  void startLoop(AnyLoop loop) override {
    if (contains<MmaOp>(loop))
      blocksBefore[loop].insert_range(llvm::make_pointer_range(*emit.getBlock()->getParent()));
  }

  /// ptxas 13.0 takes an operand that only MMAs read for dead once the next MMA starts, though the
  /// next iteration needs it. So a store that never happens reads it after the loop.
  void finishLoop(AnyLoop loop) override {
    SmallVector<MmaOp> mmas = collect<MmaOp>(loop);
    llvm::SetVector<Value> held;
    for (MmaOp mma : mmas)
      if (mmas.size() > 1 && isInRegisters(mma.getLhs()) &&
          !loop->isAncestor(mma.getLhs().getParentBlock()->getParentOp()))
        held.insert(mma.getLhs());
    if (held.empty())
      return;
    Value bits = emit.i32(0);
    for (Value operand : held)
      for (Value word : emit.pack(get(operand)))
        bits = emit.make<LLVM::XOrOp>(bits, word);
    Value isNever = emit.wrap(emit.ptx("mov.u32 $0, %nctaid.y;", emit.getI32Type(), {})[0]) > 1;
    emit.ptx("@$0 st.shared.u32 [$1], $1;", {}, {isNever, bits});
  }

  void lowerAwait(AwaitOp op) {
    // The wait passes the results through, so that nothing reads them sooner, and names the
    // operands, so that nothing reuses their registers sooner.
    // Results that nothing reads are still being written, unless the next MMA has taken them over.
    bool isTakenOver = op->use_empty() && !op.getPending().hasOneUse();
    Registers operands = isTakenOver ? Registers() : get(op.getPending());
    SmallVector<Type> results(operands.size(), registerType(op));
    operands.append(operandsInFlight.lookup(op.getPending()));
    std::string text = waitText(groupsLeftBy(op));
    set(op, Registers(emit.ptx(text, results, operands, Effects::Memory, results.size())));
  }

  /// The operand registers that each pending MMA still reads.
  DenseMap<Value, Registers> operandsInFlight;
  DenseMap<Operation *, DenseSet<Block *>> blocksBefore; ///< Of each loop that multiplies.
};

} // namespace

FailureOr<LoweredKernel> lowerKernel(tile::KernelOp kernel, const Target &target,
                                     const LoweringOptions &options) {
  return WgmmaLowering(kernel, target, options).run();
}

} // namespace raddle::wgmma
