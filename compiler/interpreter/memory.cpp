#include "compiler/interpreter/memory.h"

#include "runtime/narrow_floats.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <bit>
#include <cstring>

using namespace mlir;

namespace raddle::interpreter {
namespace {

using runtime::ElementType;

// Tensors need not be aligned.
template <typename T>
T read(const std::byte *data, int64_t index) {
  T value;
  std::memcpy(&value, data + index * int64_t{sizeof value}, sizeof value);
  return value;
}

template <typename T>
void write(std::byte *data, int64_t index, T value) {
  std::memcpy(data + index * int64_t{sizeof value}, &value, sizeof value);
}

float readBf16(const std::byte *data, int64_t index) {
  return std::bit_cast<float>(uint32_t{read<uint16_t>(data, index)} << 16);
}

void writeBf16(std::byte *data, int64_t index, float value) {
  write<uint16_t>(data, index, std::bit_cast<uint32_t>(value) >> 16);
}

/// A sum wraps as it is stored.
int64_t updated(Touch how, Type, int64_t old, int64_t given) {
  if (how == Touch::Add)
    return static_cast<int64_t>(static_cast<uint64_t>(old) + given);
  return how == Touch::Raise ? std::max(old, given) : std::min(old, given);
}

float updated(Touch how, Type type, float old, float given) {
  if (how == Touch::Add)
    return roundTo(type, old + given);
  if (std::isnan(given))
    given = std::copysign(given, how == Touch::Raise ? 1.0F : -1.0F);
  return std::is_lt(std::strong_order(old, given)) == (how == Touch::Raise) ? given : old;
}

/// Calls `use` with the member of `Elements` for the storage's type, and with the functions that
/// read and write one element of that type.
std::optional<Race> withAccessors(const Storage &storage, auto use) {
  ElementType type = storage.tensor.type;
  auto integers = &Elements::integers;
  auto reals = &Elements::reals;
  switch (type) {
  case ElementType::Bool:
    return use(integers, [](auto... at) { return read<uint8_t>(at...) != 0; }, write<uint8_t>);
  case ElementType::I8:
    return use(
        integers, [](auto... at) { return llvm::SignExtend64<8>(read<uint8_t>(at...)); },
        write<uint8_t>);
  case ElementType::U8:
    return use(integers, read<uint8_t>, write<uint8_t>);
  case ElementType::I32:
    return use(integers, read<int32_t>, write<int32_t>);
  case ElementType::U32:
    return use(integers, read<uint32_t>, write<uint32_t>);
  case ElementType::I4:
    return use(
        integers, [](auto... at) { return llvm::SignExtend64<4>(runtime::loadHalfByte(at...)); },
        runtime::storeHalfByte);
  case ElementType::U4:
    return use(integers, runtime::loadHalfByte, runtime::storeHalfByte);
  case ElementType::I64:
    return use(integers, read<int64_t>, write<int64_t>);
  case ElementType::F16:
    return use(reals, read<_Float16>, write<_Float16>);
  case ElementType::BF16:
    return use(reals, readBf16, writeBf16);
  case ElementType::E4M3:
  case ElementType::E5M2:
  case ElementType::E2M1:
  case ElementType::E8M0:
    return use(reals, std::bind_front(runtime::loadNarrow, type),
               std::bind_front(runtime::storeNarrow, type));
  case ElementType::F32:
  case ElementType::TF32:
    break;
  }
  return use(
      reals, [&](auto... at) { return roundTo(storage.type, read<float>(at...)); }, write<float>);
}

} // namespace

std::optional<Race> Storage::touch(int64_t position, ItemNumber item, Touch how) {
  auto &page = pages[position / pageSize];
  if (!page)
    page = std::make_unique<std::array<History, pageSize>>();
  History &history = (*page)[position % pageSize];
  for (Touch other : {Touch::Write, Touch::Add, Touch::Raise, Touch::Lower, Touch::Read})
    if (ItemNumber earlier = history[static_cast<size_t>(other)];
        earlier != 0 && earlier != item && (other != how || how == Touch::Write))
      return Race{
          delinearize(position, computeStrides(ArrayRef(tensor.shape).take_front(tensor.rank))),
          earlier, other};
  if (ItemNumber &first = history[static_cast<size_t>(how)]; first == 0)
    first = item;
  return std::nullopt;
}

View::View(Storage &storage) : storage(&storage), axes(storage.tensor.rank) {
  const runtime::Tensor &tensor = storage.tensor;
  // Only writable tensors need positions. Those of a broadcast input could overflow.
  int64_t step = storage.isWritable && !tensor.empty();
  for (int32_t axis = tensor.rank - 1; axis >= 0; --axis) {
    axes[axis] = {tensor.shape[axis], {tensor.strides[axis], step}};
    step *= tensor.shape[axis];
  }
}

View View::window(ArrayRef<int64_t> starts, ArrayRef<bool> outside, ArrayRef<int64_t> ends,
                  ArrayRef<int64_t> kept) const {
  View result = *this;
  result.axes.clear();
  for (auto [number, axis, start] : llvm::enumerate(axes, starts)) {
    int64_t first = std::clamp<int64_t>(start, 0, axis.extent);
    result.origin = result.origin.advanced(axis.step, first);
    if (llvm::is_contained(kept, static_cast<int64_t>(number))) {
      int64_t last = outside[number] ? first : ends[result.axes.size()];
      result.axes.push_back({std::clamp(last, first, axis.extent) - first, axis.step});
    } else {
      result.isOutside |= outside[number] || start < 0 || start >= axis.extent;
    }
  }
  return result;
}

template <typename Move>
std::optional<Race> View::visit(const Box &box, ItemNumber item, Touch how, Move move) const {
  if (isOutside || box.isOutside)
    return std::nullopt;
  if (box.indices)
    return visitPicked(box, item, how, move);
  // For each axis of the view, the part of the box that lies inside it.
  struct Run {
    int64_t count;
    int64_t tileStep;
  };
  SmallVector<Run, 4> runs;
  SmallVector<int64_t> tileSteps = computeStrides(box.shape);
  Place start = origin;
  int64_t tileStart = 0;
  for (auto [number, axis, offset] : llvm::enumerate(axes, box.offsets)) {
    size_t along = llvm::find(box.axes, static_cast<int64_t>(number)) - box.axes.begin();
    bool isFixed = along == box.axes.size();
    int64_t length = isFixed ? 1 : box.shape[along], tileStep = isFixed ? 0 : tileSteps[along];
    if (offset >= axis.extent || offset <= -length)
      return std::nullopt;
    int64_t first = std::max<int64_t>(offset, 0);
    runs.push_back({std::min(offset + length, axis.extent) - first, tileStep});
    start = start.advanced(axis.step, first);
    tileStart += (first - offset) * tileStep;
  }

  std::optional<Race> race;
  auto walk = [&](auto &self, size_t axis, Place place, int64_t tilePosition) -> void {
    for (int64_t i = 0; i < runs[axis].count && !race; ++i) {
      if (axis + 1 < runs.size()) {
        self(self, axis + 1, place, tilePosition);
      } else {
        if (storage->isWritable)
          race = storage->touch(place.position, item, how);
        move(tilePosition, place.address);
      }
      place = place.advanced(axes[axis].step, 1);
      tilePosition += runs[axis].tileStep;
    }
  };
  walk(walk, 0, start, tileStart);
  return race;
}

std::optional<Race> View::visitPicked(const Box &box, ItemNumber item, Touch how,
                                      Mover move) const {
  SmallVector<int64_t> offsets(box.offsets), shape(box.shape);
  shape[box.along] = 1;
  int64_t inner = computeProduct(box.shape.drop_front(box.along + 1));
  for (auto [position, index] : llvm::enumerate(box.indices->integers)) {
    if (box.indices->isOutside(position))
      continue;
    int64_t axis = box.axes[box.along];
    offsets[axis] = static_cast<int64_t>(static_cast<uint64_t>(box.offsets[axis]) + index);
    auto moveInTile = [&](int64_t inSlice, int64_t address) {
      move((inSlice / inner * box.shape[box.along] + position) * inner + inSlice % inner, address);
    };
    if (std::optional<Race> race = visit({offsets, box.axes, shape}, item, how, Mover(moveInTile)))
      return race;
  }
  return std::nullopt;
}

std::optional<Race> View::load(const Box &box, ItemNumber item, Elements &result) const {
  return withAccessors(*storage, [&](auto member, auto decode, auto) {
    auto &out = result.*member;
    out.assign(computeProduct(box.shape), storage->tensor.type == ElementType::E8M0 ? 1 : 0);
    result.outside.assign(out.size(), true);
    std::optional<Race> race = visit(box, item, Touch::Read, [&](int64_t position, int64_t index) {
      out[position] = decode(storage->tensor.data, index);
      result.outside[position] = false;
    });
    if (!llvm::is_contained(result.outside, true))
      result.outside.clear();
    return race;
  });
}

std::optional<Race> View::store(const Box &box, ItemNumber item, const Elements &value) const {
  return withAccessors(*storage, [&](auto member, auto, auto encode) {
    return visit(box, item, Touch::Write, [&](int64_t position, int64_t index) {
      encode(storage->tensor.data, index, (value.*member)[position]);
    });
  });
}

std::optional<Race> View::update(const Box &box, ItemNumber item, Touch how, const Elements &value,
                                 Elements &old) const {
  return withAccessors(*storage, [&](auto member, auto decode, auto encode) {
    auto &before = old.*member;
    before.assign(computeProduct(box.shape), 0);
    old.outside.assign(before.size(), true);
    return visit(box, item, how, [&](int64_t position, int64_t index) {
      before[position] = decode(storage->tensor.data, index);
      old.outside[position] = false;
      encode(storage->tensor.data, index,
             updated(how, storage->type, before[position], (value.*member)[position]));
    });
  });
}

} // namespace raddle::interpreter
