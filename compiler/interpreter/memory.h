// The interpreter's global memory: views, bounded accesses, and races between work items.
#pragma once

#include "compiler/interpreter/compute.h"
#include "runtime/tensor.h"

#include <memory>

namespace raddle::interpreter {

/// Work items are numbered from 1, in the order that they run.
using ItemNumber = uint32_t;

/// The atomics are in the order of `tile::ReduceKind`.
enum class Touch : uint8_t { Read, Write, Add, Raise, Lower };

/// An element that two work items share, unless both only read it, or update it by one kind of
/// atomic.
struct Race {
  llvm::SmallVector<int64_t> element;
  ItemNumber other = 0;
  Touch otherTouch = Touch::Read;
};

/// A tensor argument, with a record of the work items that have touched each element.
class Storage {
public:
  Storage(const runtime::Tensor &tensor, mlir::Type type, bool isWritable)
      : tensor(tensor), type(type), isWritable(isWritable) {}

  /// Records an access to the element at a row-major position.
  std::optional<Race> touch(int64_t position, ItemNumber item, Touch how);
  /// A later parallel block races with nothing that came before it.
  void forgetTouches() { pages.clear(); }

  const runtime::Tensor tensor;
  const mlir::Type type;
  const bool isWritable;

private:
  /// The first item to touch an element in each way. Items run in order, so a later one
  /// only needs checking against these.
  using History = std::array<ItemNumber, 5>;
  static constexpr int64_t pageSize = 1024;
  llvm::DenseMap<int64_t, std::unique_ptr<std::array<History, pageSize>>> pages;
};

/// A box within a tensor, with some of its axes fixed.
class View {
public:
  View() = default;
  explicit View(Storage &storage);

  int64_t extent(size_t axis) const { return axes[axis].extent; }

  /// What `tile.subview` gives. `outside` marks each axis with a bound read outside a view.
  View window(llvm::ArrayRef<int64_t> starts, llvm::ArrayRef<bool> outside,
              llvm::ArrayRef<int64_t> ends, llvm::ArrayRef<int64_t> kept) const;

  /// The elements that a load or a store addresses.
  struct Box {
    llvm::ArrayRef<int64_t> offsets;
    llvm::ArrayRef<int64_t> axes;
    llvm::ArrayRef<int64_t> shape;
    /// For a gather or a scatter, the indices along the tile's axis `along`.
    const Elements *indices = nullptr;
    size_t along = 0;
    bool isOutside = false; ///< An offset comes from outside a view.
  };
  std::optional<Race> load(const Box &box, ItemNumber item, Elements &result) const;
  std::optional<Race> store(const Box &box, ItemNumber item, const Elements &value) const;
  /// `how` is an atomic. `old` gets what each element held.
  std::optional<Race> update(const Box &box, ItemNumber item, Touch how, const Elements &value,
                             Elements &old) const;

private:
  /// Where an element lies: in memory, counted in elements, and in the tensor's row-major order.
  struct Place {
    int64_t address = 0;
    int64_t position = 0;

    Place advanced(Place step, int64_t times) const {
      return {address + step.address * times, position + step.position * times};
    }
  };
  struct Axis {
    int64_t extent;
    Place step;
  };

  /// Calls `move` with the tile position and the `Place::address` of each element inside the view.
  template <typename Move>
  std::optional<Race> visit(const Box &box, ItemNumber item, Touch how, Move move) const;
  using Mover = llvm::function_ref<void(int64_t tilePosition, int64_t address)>;
  std::optional<Race> visitPicked(const Box &box, ItemNumber item, Touch how, Mover move) const;

  Storage *storage = nullptr;
  Place origin;
  llvm::SmallVector<Axis, 4> axes;
  bool isOutside = false; ///< A fixed axis lies outside its parent.
};

} // namespace raddle::interpreter
