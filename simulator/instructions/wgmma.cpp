// Warpgroup MMAs. Each warp computes its own 16 rows, from those rows of A and all of B.
#include "simulator/instructions/address.h"
#include "simulator/instructions/matrix_product.h"

#include <algorithm>
#include <fmt/core.h>

namespace raddle::simulator {
namespace {

constexpr int32_t warpRows = 16;

/// The sums of an MMA of integers lie here as their bits.
using Accumulator = std::array<std::array<float, maxColumns>, warpRows>;

struct Input {
  Type type;
  std::vector<RegisterId> ids; ///< A descriptor, or four registers of a fragment.
  bool mnMajor = false;

  Encoding encoding() const {
    return type.isFloat() ? Encoding{type.format} : Encoding::ofIntegers(type.isSigned());
  }

  /// Reads `count` rows or columns from `first` on.
  Origin gather(Warp &warp, World world, int32_t first, int32_t count, Panel &panel) const {
    MatrixDescriptor descriptor(
        warp.registers.readUniform(ids[0], allLanes, "a matrix descriptor"));
    ChunkReader reader{warp.cta.shared,
                       world,
                       warp.site(),
                       {agentOf(warp.id, Activity::Mma), warp.registers.openGroup()},
                       warp.timeline.clock()};
    SharedOperand{descriptor, encoding(), mnMajor}.gather(reader, first, count, panel);
    return reader.origin;
  }

  Origin gatherFragment(Warp &warp, World world, Panel &panel) const {
    int32_t perRegister = 4 / type.bytes();
    Origin origin;
    for (int32_t r = 0; r < 4; ++r) {
      const Value &value = warp.registers.lendOperand(ids[r]);
      origin = origin | value.origin;
      for (int32_t lane = 0; lane < warpSize; ++lane)
        encoding().widen(&value.in(world)[lane], perRegister,
                         &panel[(r / 2 * 4 + lane % 4) * perRegister][r % 2 * 8 + lane / 4],
                         panel[0].size());
    }
    return origin;
  }
};

struct Mma {
  int32_t columns = 0;
  std::vector<RegisterId> accumulator;
  Input a, b;
  RegisterId accumulate = ptx::noRegister;
  float sign = 1;
  bool saturates = false;

  /// Where accumulator register i of a lane lies.
  static float &element(Accumulator &tile, size_t i, int32_t lane) {
    return tile[i / 2 % 2 * 8 + lane / 4][i / 4 * 8 + lane % 4 * 2 + i % 2];
  }

  void multiply(const Panel &left, const Panel &right, Accumulator &tile) const {
    auto sumsOf = [&](int32_t row) { return std::span(tile[row]).first(columns); };
    if (!a.type.isFloat()) {
      std::array<uint32_t, maxColumns> sums;
      for (int32_t row = 0; row < warpRows; ++row) {
        std::memcpy(sums.data(), tile[row].data(), sumsOf(row).size_bytes());
        addIntegerProducts({left, right, row}, saturates, std::span(sums).first(columns));
        std::memcpy(tile[row].data(), sums.data(), sumsOf(row).size_bytes());
      }
      return;
    }
    if (a.type.isNarrow()) {
      ShortAccumulator core(left, a.type.format, warpRows, right, b.type.format, columns);
      for (int32_t row = 0; row < warpRows; ++row)
        core.addProducts(row, sign, sumsOf(row));
      return;
    }
    for (int32_t row = 0; row < warpRows; ++row)
      addProducts({left, right, row}, 0, depthBytes / a.type.bytes(), sign, sumsOf(row));
  }

  Origin compute(Warp &warp, World world, bool accumulates, Accumulator &tile) const {
    Origin origin;
    for (size_t i = 0; i < accumulator.size(); ++i) {
      const Value &value = warp.registers.readAccumulator(accumulator[i], columns);
      const Lanes &bits = value.in(world);
      origin = accumulates ? origin | value.origin : origin;
      for (int32_t lane = 0; lane < warpSize; ++lane)
        element(tile, i, lane) = std::bit_cast<float>(accumulates ? uint32_t(bits[lane]) : 0U);
    }
    Panel left, right;
    int32_t firstRow = warp.index % warpsPerWarpgroup * warpRows;
    origin = origin | (a.ids.size() == 1 ? a.gather(warp, world, firstRow, warpRows, left)
                                         : a.gatherFragment(warp, world, left));
    origin = origin | b.gather(warp, world, 0, columns, right);
    multiply(left, right, tile);
    return origin;
  }

  Flow operator()(Warp &warp, LaneMask lanes) const {
    if (lanes != allLanes ||
        warp.index / warpsPerWarpgroup >= warp.grid.threads / warpSize / warpsPerWarpgroup)
      warp.fail(Fault::InvalidOperation, "an MMA needs all 128 threads of a warpgroup");
    bool accumulates = warp.registers.readUniform(accumulate, lanes, "an MMA's scale-d") & 1;
    Accumulator real, twin;
    Origin origin = compute(warp, World::Real, accumulates, real);
    if (origin)
      compute(warp, World::Twin, accumulates, twin);
    for (size_t i = 0; i < accumulator.size(); ++i) {
      auto fragment = [&](Accumulator &tile) {
        Lanes bits;
        for (int32_t lane = 0; lane < warpSize; ++lane)
          bits[lane] = std::bit_cast<uint32_t>(element(tile, i, lane));
        return bits;
      };
      Lanes bits = fragment(real);
      warp.registers.writeAccumulator(accumulator[i], columns, bits, origin ? fragment(twin) : bits,
                                      origin);
    }
    ++warp.mmasIssued;
    return Flow::Next;
  }
};

Action decodeMma(Decoder &decoder) {
  std::string_view shape = decoder.takeNext();
  bool ofIntegers = decoder.requireOneOf({"f32", "s32"}) == 1;
  Mma mma{.accumulator = decoder.destinations(0),
          .a = {decoder.type(), decoder.sources(1)},
          .b = {decoder.type(), {decoder.source(2)}},
          .accumulate = decoder.source(3),
          .saturates = ofIntegers && decoder.take("satfinite")};
  FloatFormat format = mma.a.type.format;
  auto isByte = [](const Type &type) { return !type.isFloat() && type.bits == 8; };
  bool paired = ofIntegers              ? isByte(mma.a.type) && isByte(mma.b.type)
                : mma.a.type.isNarrow() ? mma.b.type.isNarrow()
                                        : (format == f16 || format == bf16 || format == tf32) &&
                                              format == mma.b.type.format;
  if (!paired || mma.a.type.count != 1 || mma.b.type.count != 1)
    return {};
  mma.columns = mma.accumulator.size() * 2;
  if (shape != fmt::format("m64n{}k{}", mma.columns, depthBytes / mma.a.type.bytes()) ||
      mma.columns % 8 || mma.columns > maxColumns ||
      std::ranges::count(mma.accumulator, ptx::noRegister))
    decoder.refuse(
        "needs a shape of 64 x N x 32 bytes, N up to 256 in steps of 8, and N/2 results");
  if (mma.a.ids.size() != 1 && mma.a.ids.size() != 4)
    decoder.refuse("needs a descriptor or four registers as A");
  if (ofIntegers) {
    if (!integersAllow(mma.columns))
      decoder.refuse("needs an N of 8, 24 or a multiple of 16");
    decoder.requireOperands(4);
    return mma;
  }

  mma.sign = static_cast<float>(decoder.constant(4) * decoder.constant(5));
  if (std::abs(mma.sign) != 1)
    decoder.refuse("scales A and B by 1 or -1 only");

  size_t next = 6;
  if (mma.a.type.bytes() == 2) {
    mma.a.mnMajor = mma.a.ids.size() == 1 && decoder.constant(next++);
    mma.b.mnMajor = decoder.constant(next++);
  }
  decoder.requireOperands(next);
  return mma;
}

} // namespace

Action decodeWgmma(Decoder &decoder) {
  if (decoder.name != "wgmma")
    return {};
  decoder.requireArchitecture(ptx::Architecture::Hopper);
  std::string_view operation = decoder.takeNext();
  decoder.require({"sync", "aligned"});
  decoder.collective();
  if (operation == "mma_async")
    return decodeMma(decoder);
  if (operation == "fence")
    return [](Warp &warp, LaneMask) {
      warp.registers.fenceMmas();
      return Flow::Next;
    };
  if (operation == "commit_group")
    return [](Warp &warp, LaneMask) {
      warp.registers.commitMmas();
      return Flow::Next;
    };
  if (operation == "wait_group")
    return [pending = decoder.constant(0)](Warp &warp, LaneMask) {
      warp.timeline.retire(Activity::Mma, warp.registers.awaitMmas(pending));
      return Flow::Next;
    };
  return {};
}

} // namespace raddle::simulator
