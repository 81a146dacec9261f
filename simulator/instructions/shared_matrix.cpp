// ldmatrix and stmatrix: up to four 8 x 8 matrices of 16-bit elements.
#include "simulator/instructions/address.h"

namespace raddle::simulator {
namespace {

constexpr int32_t side = 8;
using Row = std::array<uint16_t, side>;
using Matrix = std::array<Row, side>;

struct MatrixTransfer {
  bool transposed;
  Address address; ///< Lane 8m + r gives that of row r of matrix m.
  std::vector<RegisterId> ids;

  /// The element that one half of a lane's register holds.
  uint16_t &element(Matrix &matrix, int32_t lane, int32_t half) const {
    int32_t row = lane / 4;
    int32_t column = lane % 4 * 2 + half;
    return transposed ? matrix[column][row] : matrix[row][column];
  }

  /// Checks the access to each row, and calls `visit(row, address)`.
  template <typename Visit>
  void forEachRow(Warp &warp, size_t matrix, Access::Kind kind, Visit visit) const {
    for (int32_t row = 0; row < side; ++row) {
      int32_t lane = matrix * side + row;
      Place place = address.sharedOf(warp, lane);
      touchShared(warp, place, sizeof(Row), kind, lane, warp.timeline.access(allLanes));
      visit(row, place.address);
    }
  }

  Flow load(Warp &warp) const {
    const TwinMemory &memory = warp.cta.shared.contents;
    std::array<std::array<Matrix, 2>, 4> data;
    Origin origin;
    for (size_t i = 0; i < ids.size(); ++i)
      forEachRow(warp, i, Access::Kind::Load, [&](int32_t row, uint32_t at) {
        std::memcpy(&data[i][0][row], memory.at(World::Real, at), sizeof(Row));
        std::memcpy(&data[i][1][row], memory.at(World::Twin, at), sizeof(Row));
        origin = origin | memory.junkIn(at, sizeof(Row), warp.site().statement);
      });
    for (size_t i = 0; i < ids.size(); ++i)
      warp.registers.compute(ids[i], allLanes, origin, [&](World world, Lanes &result) {
        Matrix &matrix = data[i][world == World::Twin];
        for (int32_t lane = 0; lane < warpSize; ++lane)
          result[lane] = uint32_t(element(matrix, lane, 1)) << 16 | element(matrix, lane, 0);
      });
    warp.timeline.converge(); // The load is over for all lanes once it is for one.
    return Flow::Next;
  }

  Flow store(Warp &warp) const {
    for (size_t i = 0; i < ids.size(); ++i) {
      const Value &value = warp.registers.read(ids[i]);
      Matrix real, twin;
      for (int32_t lane = 0; lane < warpSize; ++lane)
        for (int32_t half = 0; half < 2; ++half) {
          element(real, lane, half) = value.real[lane] >> 16 * half;
          element(twin, lane, half) = value.in(World::Twin)[lane] >> 16 * half;
        }
      forEachRow(warp, i, Access::Kind::Store, [&](int32_t row, uint32_t at) {
        warp.cta.shared.contents.store(at, &real[row], &twin[row], sizeof(Row), value.origin);
      });
    }
    return Flow::Next;
  }
};

} // namespace

Action decodeSharedMatrix(Decoder &decoder) {
  bool store = decoder.name == "stmatrix";
  if (!store && decoder.name != "ldmatrix")
    return {};
  decoder.require({"sync", "aligned", "m8n8", "b16"});
  decoder.requireOperands(2);
  decoder.collective();
  int32_t size = decoder.takeOneOf({"x1", "x2", "x4"});
  MatrixTransfer transfer{decoder.take("trans"),
                          Address(decoder, store ? 0 : 1, takeSpace(decoder)),
                          store ? decoder.sources(1) : decoder.destinations(0)};
  if (size < 0 || transfer.ids.size() != size_t(1) << size)
    decoder.refuse("needs one register for each matrix");
  return [=](Warp &warp, LaneMask) { return store ? transfer.store(warp) : transfer.load(warp); };
}

} // namespace raddle::simulator
