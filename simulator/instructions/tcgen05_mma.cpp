// Blackwell's MMAs. Each lane of TMEM computes one row of the result, or half of one, and
// reads only its own quarter of the lanes.
#include "simulator/instructions/instruction_descriptor.h"
#include "simulator/instructions/matrix_product.h"
#include "simulator/instructions/tcgen05.h"

#include <algorithm>
#include <cmath>

namespace raddle::simulator {
namespace {

constexpr int32_t maxScales = 4;
using Cells = std::array<uint32_t, maxColumns>;
using Tile = std::array<Cells, tmemLanes>;

struct Mma {
  MmaForm form;
  TmemOperand d;
  RegisterId b, description;
  RegisterId a = ptx::noRegister;
  std::optional<TmemOperand> tmemA, scalesOfA, scalesOfB;
  std::vector<RegisterId> disabledLanes;
  RegisterId accumulate = ptx::noRegister;
  float inputScale = 1;
};

/// One CTA's part of an MMA.
class CtaMma {
public:
  CtaMma(const Mma &mma, const Tcgen05Operation &operation, Cta &cta)
      : mma(mma), operation(operation), warp(operation.warp), cta(cta),
        shape(warp, mma.form, operation.read(mma.description, "an instruction descriptor")),
        accumulates(operation.read(mma.accumulate, "an MMA's enable-input-d") & 1),
        spread(shape.rows == 64), folded(shape.rows == 128 && mma.form.groupSize == 2),
        width(shape.columns / (folded ? 2 : 1)),
        d(operation.address(mma.d, spread ? mma.d.of(warp, 1U << operation.thread).lane & 16 : 0)),
        chain(uint64_t(d.byte()) << 32 | shape.rows << 20 | shape.columns << 8 |
              static_cast<uint32_t>(mma.form.kind)) {}

  void run() {
    touch(d, width, TmemAccess::Kind::MmaWrite);
    Tile real, twin;
    compute(World::Real, real);
    if (origin)
      compute(World::Twin, twin);
    forEachTmemLane([&](uint32_t lane) {
      if (!isDisabled(lane))
        cta.tmem.contents.store(TmemAddress{lane, d.column}.byte(), real[lane].data(),
                                (origin ? twin : real)[lane].data(), width * sizeof(uint32_t),
                                origin);
    });
  }

private:
  template <typename Visit>
  void forEachTmemLane(Visit visit) const {
    for (uint32_t lane = 0; lane < tmemLanes; ++lane)
      if (!spread || (lane & bandLanes) == d.lane)
        visit(lane);
  }

  int32_t rowOf(uint32_t lane) const {
    return spread ? lane / warpSize * bandLanes + lane % bandLanes : folded ? lane % 64 : lane;
  }

  bool isDisabled(uint32_t lane) const {
    size_t word = (cta.rank % mma.form.groupSize * tmemLanes + lane) / warpSize;
    return !mma.disabledLanes.empty() &&
           operation.read(mma.disabledLanes[word], "an MMA's lane mask") >> lane % warpSize & 1;
  }

  void touch(TmemAddress first, uint32_t columns, TmemAccess::Kind kind) {
    for (uint32_t lane = first.lane; lane < tmemLanes; lane += spread ? warpSize : tmemLanes)
      cta.tmem.touch(warp, {lane, first.column}, spread ? bandLanes : tmemLanes, columns,
                     operation.access(kind, chain));
  }

  /// Checks that the MMA may read those columns of an operand, and gives the first.
  uint32_t touchOperand(const TmemOperand &operand, uint32_t columns) {
    TmemAddress first = operation.address(operand, d.lane);
    if (first.column < d.column + width && d.column < first.column + columns)
      warp.fail(Fault::InvalidOperation, "an MMA's operand at {} overlaps its result",
                warp.reporter.describeTmem(first));
    touch(first, columns, TmemAccess::Kind::MmaRead);
    return first.column;
  }

  const uint8_t *read(World world, uint32_t byte, uint32_t bytes) {
    origin = origin | cta.tmem.contents.junkIn(byte, bytes, warp.site().statement);
    return cta.tmem.contents.at(world, byte);
  }

  void gather(Cta &from, World world, RegisterId descriptor,
              const InstructionDescriptor::Input &input, int32_t count, Panel &panel, int32_t to) {
    ChunkReader reader = operation.readerOf(from, world);
    SharedOperand{operation.descriptor(descriptor), input.encoding, input.mnMajor}.gather(
        reader, 0, count, panel, to);
    origin = origin | reader.origin;
  }

  /// Fills the panel by lane, not by row.
  void gatherTmemA(World world, Panel &panel) {
    uint32_t column = touchOperand(*mma.tmemA, depthBytes / sizeof(uint32_t));
    const Encoding &encoding = shape.a.encoding;
    int32_t bits = encoding.bits();
    // Here a padded element has a byte to itself, and one of 4 bits lies in its middle.
    bool padded = bits < encoding.slotBits;
    int32_t perPiece = padded ? 1 : chunkBytes * 8 / bits;
    forEachTmemLane([&](uint32_t lane) {
      const uint8_t *bytes = read(world, TmemAddress{lane, column}.byte(), depthBytes);
      for (int32_t k = 0; k < encoding.depth(); k += perPiece) {
        const uint8_t *piece = bytes + k * encoding.slotBits / 8;
        uint8_t element = *piece >> (bits == 4 ? 2 : 0);
        encoding.widen(padded ? &element : piece, perPiece, &panel[k][lane], panel[0].size());
      }
    });
  }

  /// The scales of 32 rows or columns share a column, and each quarter of the lanes has a copy.
  double scaleOf(World world, uint32_t column, uint32_t lane, uint32_t index, uint32_t byte) {
    TmemAddress cell{lane / warpSize * warpSize + index % warpSize, column + index / warpSize};
    return std::abs(shape.scale.decode(*read(world, cell.byte() + byte, 1)));
  }

  Factors factorsOf(const Panel &a, const Panel &b, uint32_t lane) const {
    return {a, b, mma.tmemA ? int32_t(lane) : rowOf(lane), folded ? int32_t(lane) / 64 * width : 0};
  }

  /// Calls `finish(lane, add)` for each lane, where `add(sums)` adds the lane's products.
  template <typename Finish>
  void multiply(World world, const Panel &a, const Panel &b, Finish finish) {
    int32_t depth = shape.a.encoding.depth();
    int32_t scales = mma.form.scales;
    if (!scales)
      return forEachTmemLane([&](uint32_t lane) {
        finish(lane, [&](std::span<float> sums) {
          addProducts(factorsOf(a, b, lane), 0, depth, shape.sign, sums);
        });
      });

    uint32_t columnOfA = touchOperand(*mma.scalesOfA, shape.rows / mma.form.groupSize / warpSize);
    uint32_t columnOfB = touchOperand(*mma.scalesOfB, (width + warpSize - 1) / warpSize);
    std::array<std::array<double, maxColumns>, maxScales> ofB;
    forEachTmemLane([&](uint32_t lane) {
      for (int32_t s = 0; s < scales && lane % warpSize == 0; ++s)
        for (int32_t n = 0; n < width; ++n)
          ofB[s][n] = scaleOf(world, columnOfB, lane, n, shape.b.scaleByte + s);
      finish(lane, [&](std::span<float> sums) {
        for (int32_t s = 0; s < scales; ++s) {
          std::array<float, maxColumns> unscaled{};
          addProducts(factorsOf(a, b, lane), s * depth / scales, depth / scales, shape.sign,
                      std::span(unscaled).first(width));
          double ofA = scaleOf(world, columnOfA, lane, rowOf(lane), shape.a.scaleByte + s);
          for (int32_t n = 0; n < width; ++n)
            sums[n] = static_cast<float>(sums[n] + unscaled[n] * ofA * ofB[s][n]);
        }
      });
    });
  }

  void compute(World world, Tile &tile) {
    Panel a, b;
    int32_t groupSize = mma.form.groupSize;
    if (mma.tmemA)
      gatherTmemA(world, a);
    else
      gather(cta, world, mma.a, shape.a, shape.rows / groupSize, a, 0);
    int32_t perCta = shape.columns / groupSize;
    for (Cta &holder : ctaGroupOf(warp, groupSize))
      gather(holder, world, mma.b, shape.b, perCta, b, holder.rank % groupSize * perCta);

    uint32_t bytes = width * sizeof(uint32_t);
    if (mma.form.kind == MmaForm::Kind::I8)
      return forEachTmemLane([&](uint32_t lane) {
        std::span sums = std::span(tile[lane]).first(width);
        if (accumulates)
          std::memcpy(sums.data(), read(world, TmemAddress{lane, d.column}.byte(), bytes), bytes);
        else
          std::ranges::fill(sums, 0);
        addIntegerProducts(factorsOf(a, b, lane), shape.saturates, sums);
      });

    multiply(world, a, b, [&](uint32_t lane, auto add) {
      Cells &cells = tile[lane];
      std::array<float, maxColumns> sums{};
      if (accumulates) {
        std::memcpy(cells.data(), read(world, TmemAddress{lane, d.column}.byte(), bytes), bytes);
        bool single = shape.result == f32;
        for (int32_t n = 0; n < width; ++n)
          sums[n] = mma.inputScale * (single ? std::bit_cast<float>(cells[n])
                                             : static_cast<float>(f16.decode(cells[n])));
      }
      add(std::span(sums).first(width));
      std::memcpy(cells.data(), sums.data(), bytes);
      for (int32_t n = 0; shape.result == f16 && n < width; ++n)
        cells[n] = f16.encode(sums[n]);
    });
  }

  const Mma &mma;
  const Tcgen05Operation &operation;
  Warp &warp;
  Cta &cta;
  const InstructionDescriptor shape;
  const bool accumulates;
  const bool spread; ///< 64 rows take 16 lanes of each quarter.
  const bool folded; ///< 64 rows take all lanes: the right half lies below the left one.
  const int32_t width;
  const TmemAddress d;
  const uint64_t chain;
  Origin origin; ///< Of any junk among the inputs.
};

int32_t takeScales(Decoder &decoder, MmaForm::Kind kind) {
  using enum MmaForm::Kind;
  if (kind < MxF8F6F4)
    return 0;
  decoder.require({"block_scale"});
  if (kind == MxF4NvF4 && decoder.takeOneOf({"scale_vec::4X", "block16"}) >= 0)
    return 4;
  bool sized =
      decoder.takeOneOf({kind == MxF8F6F4 ? "scale_vec::1X" : "scale_vec::2X", "block32"}) >= 0;
  if (kind == MxF4NvF4 && !sized)
    decoder.refuse("needs the size of its blocks");
  return kind == MxF8F6F4 ? 1 : 2;
}

} // namespace

Action decodeTcgen05Mma(Decoder &decoder) {
  int32_t position = decoder.requireOneOf({"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8",
                                           "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
  // These are hints: the card may still read A again.
  decoder.takeOneOf({"collector::a::fill", "collector::a::use", "collector::a::lastuse",
                     "collector::a::discard"});
  auto kind = static_cast<MmaForm::Kind>(position);
  if (kind == MmaForm::Kind::I8)
    decoder.requireTarget("sm_100a");
  Mma mma{.form = {kind, takeGroupSize(decoder), takeScales(decoder, kind),
                   decoder.operand(1).kind == ptx::Operand::Kind::Address},
          .d = {decoder, 0},
          .b = decoder.source(2),
          .description = decoder.source(3)};
  if (mma.form.aInTmem)
    mma.tmemA.emplace(decoder, 1);
  else
    mma.a = decoder.source(1);

  size_t next = 4;
  if (mma.form.scales) {
    mma.scalesOfA.emplace(decoder, next++);
    mma.scalesOfB.emplace(decoder, next++);
  } else if (decoder.operand(next).kind == ptx::Operand::Kind::List) {
    mma.disabledLanes = decoder.sources(next++);
    if (mma.disabledLanes.size() != mma.form.groupSize * tmemLanes / warpSize)
      decoder.refuse("needs four words of lane mask for each block");
  }
  mma.accumulate = decoder.source(next++);
  if (kind <= MmaForm::Kind::TF32 && decoder.operandCount() > next) {
    int64_t shift = decoder.constant(next++);
    if (shift < 0 || shift > 15)
      decoder.refuse("takes a scale-input-d from 0 to 15");
    mma.inputScale = std::ldexp(1.0F, -shift);
  }
  decoder.requireOperands(next);

  return [=](Warp &warp, LaneMask threads) {
    forEachLane(threads, [&](int32_t thread) {
      Tcgen05Operation operation(warp, thread);
      for (Cta &cta : ctaGroupOf(warp, mma.form.groupSize))
        CtaMma(mma, operation, cta).run();
    });
    return Flow::Next;
  };
}

} // namespace raddle::simulator
