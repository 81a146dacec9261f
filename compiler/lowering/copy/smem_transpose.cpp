// Transposes bytes in shared memory, 16 rows by 32 columns to a warp at a time.
//
// A transposing matrix load gives lane (g, q) columns 2g and 2g + 1 of the rows that lanes 2q and
// 2q + 1 named. Two such words hold four rows of each column, which a byte permutation gathers into
// word q of that column's chunk. So the rows that the lanes name set the order within a chunk.
#include "compiler/lowering/core/op_lowerings.h"
#include "dialects/layout/algebra.h"

namespace raddle::lowering {
using namespace sched;
using layout::Layout;
namespace {

constexpr int64_t chunk = SharedLayout::chunkBytes, patchColumns = 2 * chunk;

/// Takes the bytes of even columns from two words; adding `oddColumns` takes the others.
constexpr int64_t evenColumns = 0x6420, oddColumns = 0x1111;

/// Eight columns of one parity would fall in four banks, so the upper four pairs swap parities.
Int parityOf(Int pair, Int matrix) { return matrix ^ (pair / 4); }

} // namespace

void transposeInto(Lowering &lowering, SmemTransposeOp op, Int offset) {
  Emitter &emit = lowering.emit;
  SharedLayout from = op.getSource().getType().getLayout();
  SharedLayout to = op.getBufferType().getLayout();
  int rowAxis = to.contiguousAxis, columnAxis = from.contiguousAxis;

  Int lane = lowering.role.lane, inMatrix = lane % 8, matrix = lane / 8 % 2, half = lane / 16;
  Int place = inMatrix / 2 * 4 + matrix * 2 + inMatrix % 2;
  Layout rowAt =
      Layout::tuple({layout::rightInverse(to.order), {chunk / to.order.size(), to.order.size()}});
  Int loaded = swizzled(from, evaluate(rowAt, place) * from.swizzleBytes + half * chunk);
  Int column = half * chunk + inMatrix * 2 + parityOf(inMatrix, matrix);
  auto selectors = llvm::map_to_vector(llvm::seq(2), [&](int64_t index) {
    return parityOf(lane / 4, emit.i32(index)) * oddColumns + evenColumns;
  });

  // Buffers are aligned to the swizzle's period, so a step within a slab is an exclusive or.
  Int sourceStart = lowering.sharedAddress(lowering.integer(op.getSource()) + loaded);
  Int targetStart = lowering.sharedAddress(offset + swizzled(to, column * to.swizzleBytes));
  auto transposeRows = [&](Int row) {
    emit.keepRolled();
    Int source = sourceStart + row * from.swizzleBytes;
    Int inTarget = row % to.swizzleBytes;
    Int target = (targetStart ^ inTarget) + row / to.swizzleBytes * to.slabBytes();
    auto loadPatch = [&](int64_t start) {
      int64_t inSlab = start % from.swizzleBytes;
      return loadMatrices(emit, (source ^ inSlab) + from.offsets(columnAxis)(start - inSlab),
                          /*transposed=*/true);
    };
    // One load runs ahead, which is what the producer has registers for.
    SmallVector<Value> next = loadPatch(0);
    for (int64_t start = 0; start < from.shape[columnAxis]; start += patchColumns) {
      SmallVector<Value> gathered;
      for (int pair : {0, 2})
        for (Int selector : selectors)
          gathered.push_back(emit.permuteBytes(next[pair], next[pair + 1], selector));
      if (start + patchColumns < from.shape[columnAxis])
        next = loadPatch(start + patchColumns);
      storeMatrices(emit, target + start * to.swizzleBytes, gathered);
    }
  };
  emit.forEach(lowering.role.warp * chunk, emit.i32(to.shape[rowAxis]),
               emit.i32(warpsAt(op) * chunk), transposeRows);
}

} // namespace raddle::lowering
