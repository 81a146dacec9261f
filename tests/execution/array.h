// Tensors as the tests see them: plain numbers on the host, and their placement in device memory.
#pragma once

#include "raddle/raddle.hpp"

#include <optional>

namespace raddle::test {

using Shape = std::vector<int64_t>;

enum class Placement : uint8_t {
  Padded,   ///< Row-major, each row padded to a multiple of 16 bytes, which suits TMA.
  Dense,    ///< Row-major with no gaps.
  Shifted,  ///< Dense, one element (of 4 bits, two) past an aligned address.
  Columns,  ///< Like Padded, with the last two axes exchanged.
  Swapped,  ///< Like Padded, with the two axes before the last exchanged.
  Reversed, ///< Every other element, backwards along the last axis. If packed, as Shifted.
};

inline constexpr std::pair<std::string_view, Placement> placements[] = {
    {"padded", Placement::Padded},   {"dense", Placement::Dense},
    {"shifted", Placement::Shifted}, {"columns", Placement::Columns},
    {"swapped", Placement::Swapped}, {"reversed", Placement::Reversed}};

/// Unsigned integers and e8m0 have no sign, so they get |x| + 0.5.
enum class Data : uint8_t {
  Normal,        ///< Standard normal, rounded to the type.
  SmallIntegers, ///< From -3 to 3, so that sums are exact in any order.
  Poison,        ///< Every bit set: NaN where the type has one.
};

struct Array {
  Array() = default;
  /// Each seed gives other values, the same on every machine.
  Array(raddle_type type, Shape shape, Data data, uint32_t seed = 0);
  Array(raddle_type type, Shape shape, double value) : Array(type, std::move(shape), Data::Poison) {
    fill(value);
  }

  /// The row-major position of an element; missing indices are 0.
  int64_t position(std::initializer_list<int64_t> indices) const;
  double at(std::initializer_list<int64_t> indices) const { return values[position(indices)]; }
  void fill(double value);

  raddle_type type = RADDLE_F32;
  Shape shape;
  std::vector<double> values; ///< Row-major.
  Placement placement = Placement::Padded;
  /// An axis of stride 0, along which `values` must not change.
  std::optional<size_t> repeatedAxis;
};

bool isNarrowFloat(raddle_type type);

/// The nearest value of the type; for a narrow float, what a cast gives.
double roundTo(raddle_type type, double value);

/// The largest relative error of that rounding, in the type's normal range.
double unitRoundoff(raddle_type type);

/// An array in device memory, with poison in its gaps and in a band on either side.
class DeviceArray {
public:
  DeviceArray(const Device &device, const Array &array);

  Tensor tensor() const;

  /// Reads the elements into `values`, if given. False if any other byte has changed.
  bool read(std::vector<double> *values) const;

private:
  /// Calls `visit` with each element's row-major position and its offset in elements.
  template <typename Visit>
  void forEachElement(Visit visit) const;
  std::vector<std::byte> layOut(const Array &array);

  raddle_type type;
  Shape shape;
  Shape strides;
  int64_t origin = 0; ///< In elements.
  std::vector<std::byte> image;
  Buffer buffer;
};

} // namespace raddle::test
