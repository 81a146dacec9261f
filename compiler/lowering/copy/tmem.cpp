// Moves tiles between registers and TMEM. A tile's layout tells the instruction's shape.
#include "compiler/lowering/copy/memory_access.h"
#include "compiler/lowering/core/op_lowerings.h"
#include "compiler/lowering/mma/tcgen05.h"
#include "compiler/lowering/mma/tensor_cores.h"

#include <numeric>

namespace raddle::tcgen05 {
using namespace lowering;
using namespace sched;
namespace {

constexpr int64_t laneStride = 1 << 16, columnBytes = 4;
/// The most registers of one instruction, and those of a row that a rescaler holds at once.
constexpr int64_t mostWords = 64, rescaledWords = 32;

/// One repeat of an instruction moves `words` of each thread, which span `columns`.
struct Shape {
  StringRef name;
  int64_t words, columns;
};
constexpr Shape rowShape{"32x32b", 1, 1}, sumShape{"16x256b", 4, 8}, operandShape{"16x128b", 2, 4};

/// Some consecutive words of each thread, at one address.
struct Access {
  Shape shape;
  Int address;
  int64_t firstWord, words;

  std::string text(StringRef direction) const {
    return llvm::formatv("tcgen05.{0}.sync.aligned.{1}.x{2}.b32", direction, shape.name,
                         words / shape.words);
  }
};

/// Covers `words` that lie side by side with instructions, whose repeats are powers of two.
void cover(SmallVectorImpl<Access> &accesses, Shape shape, Int address, int64_t first,
           int64_t words) {
  for (int64_t done = 0; done < words; done += accesses.back().words)
    accesses.push_back({shape, address + done / shape.words * shape.columns, first + done,
                        std::min<int64_t>(mostWords, llvm::bit_floor<uint64_t>(words - done))});
}

SmallVector<Access> accessesOf(Lowering &lowering, RankedTensorType tile, Value columns,
                               Shape fragment) {
  const RegisterLayout &layout = layoutOf(tile);
  Shape shape = layout.threadDigits().front().axis == 0 ? rowShape : fragment;
  int64_t perWord = columnBytes / bytesOf(tile.getElementType());
  // A thread's values run along all its columns before they go on to other rows.
  int64_t run = shape.name == rowShape.name ? 1 : 2;
  for (const Digit &digit : layout.valueDigits())
    run *= digit.axis == 1 ? digit.extent : 1;

  SmallVector<Int> warp = lowering.threadCoordinate(layout, warpSize);
  SmallVector<Access> accesses;
  for (int64_t first = 0; first < layout.valueCount(); first += run) {
    Int row = warp[0] + layout.valueCoordinate(first)[0];
    Int address = lowering.integer(columns) + row % bandRows * laneStride +
                  row / bandRows * channelHolding(columns).getColumns() + warp[1] / perWord;
    cover(accesses, shape, address, first / perWord, run / perWord);
  }
  return accesses;
}

/// The wait is part of the same piece of PTX, so that nothing reads the registers sooner.
SmallVector<Value> loadWords(Emitter &emit, ArrayRef<Access> accesses) {
  int64_t words = accesses.back().firstWord + accesses.back().words;
  std::string text;
  SmallVector<Value> addresses;
  for (const Access &access : accesses) {
    auto results = llvm::to_vector(llvm::seq(access.firstWord, access.firstWord + access.words));
    text += llvm::formatv("{0} {1}, [${2}];\n\t", access.text("ld"), operandList(results),
                          words + addresses.size());
    addresses.push_back(access.address);
  }
  return emit.ptx(text + "tcgen05.wait::ld.sync.aligned;",
                  SmallVector<Type>(words, emit.getF32Type()), addresses);
}

void storeWords(Emitter &emit, ArrayRef<Access> accesses, ArrayRef<Value> words) {
  for (const Access &access : accesses) {
    SmallVector<Value> operands{access.address};
    llvm::append_range(operands, words.slice(access.firstWord, access.words));
    emit.ptx(access.text("st") + " [$0], " +
                 operandList(llvm::to_vector(llvm::seq_inclusive<int64_t>(1, access.words))) + ";",
             {}, operands);
  }
}

void awaitStores(Emitter &emit) { emit.ptx("tcgen05.wait::st.sync.aligned;", {}, {}); }

/// The first of the lanes that this warp can reach.
Int ownLane(const Role &role) { return role.warp % (warpgroupSize / warpSize) * warpSize; }

} // namespace

void lower(Lowering &lowering, TmemLoadOp op) {
  SmallVector<Value> words =
      loadWords(lowering.emit, accessesOf(lowering, op.getType(), op.getSource(), sumShape));
  lowering.set(op, Registers(lowering.emit.unpack(words, op.getType().getElementType())));
}

void lower(Lowering &lowering, TmemStoreOp op) {
  Emitter &emit = lowering.emit;
  RankedTensorType tile = op.getValue().getType();
  if (!op.getReplicated()) {
    int64_t depth = lowering.target.mmaAtom(tile.getElementType())->depth;
    storeWords(emit, accessesOf(lowering, tile, op.getTarget(), operandShape),
               emit.pack(paddedWithZeros(lowering, op.getValue(), depth)));
    return awaitStores(emit);
  }
  emit.when(lowering.role.warp < warpgroupSize / warpSize, [&] {
    SmallVector<Value> words = emit.pack(lowering.get(op.getValue()));
    // The hardware's e4m3 scales have no sign, and the language ignores it.
    if (tile::isFp8(tile.getElementType()))
      for (Value &word : words)
        word = emit.wrap(word) & 0x7F7F7F7F;
    SmallVector<Access> accesses;
    cover(accesses, rowShape,
          lowering.integer(op.getTarget()) + ownLane(lowering.role) * laneStride, 0,
          std::ssize(words));
    storeWords(emit, accesses, words);
    awaitStores(emit);
  });
}

void lower(Lowering &lowering, RescaleOp op) {
  Emitter &emit = lowering.emit;
  RankedTensorType tile = tileOf(op.getSum());
  int64_t stride = channelHolding(op.getSum()).getColumns();
  int64_t columns = llvm::alignTo(tile.getDimSize(1), rescaledWords / 2);
  int64_t piece = std::gcd(columns, rescaledWords);
  auto [firstBand, bands] = ownBands(lowering, op.getSum());
  for (int64_t index : llvm::seq(bands)) {
    Int band = firstBand + index, row = band * bandRows + lowering.role.thread;
    Value exists = row < tile.getDimSize(0);
    Int place = lowering.sharedAddress(lowering.integer(op.getFactors()) + row * columnBytes);
    Value factor = emit.select(
        exists, load(emit, Space::Shared, place, emit.getF32Type(), 1, exists)[0], emit.f32(1));
    Value changes =
        emit.vote(NVVM::VoteSyncKind::any, emit.compare(LLVM::FCmpPredicate::une, factor, 1));
    Int start = lowering.integer(op.getSum()) + ownLane(lowering.role) * laneStride + band * stride;
    auto rescalePiece = [&](Int column) {
      emit.keepRolled();
      Access access{rowShape, start + column, 0, piece};
      SmallVector<Value> words = loadWords(emit, access);
      for (Value &word : words)
        word = emit.make<LLVM::FMulOp>(word, factor);
      storeWords(emit, access, words);
    };
    emit.when(emit.both(lowering.scalar(op.getHoldsSum()), changes), [&] {
      emit.forEach(emit.i32(0), emit.i32(columns), emit.i32(piece), rescalePiece);
      awaitStores(emit);
    });
  }
}

} // namespace raddle::tcgen05
