// A layout is a function from indices to offsets, written as a nested shape and a stride of the
// same nesting. An index is split into one coordinate per leaf, the first leaf varying fastest, and
// the offset is the sum of each coordinate times its stride:
//
//     (3,2):(2,1)    index   0 1 2 3 4 5
//                    offset  0 2 4 1 3 5
//
// The notation and the algebra over it are CuTe's. docs/compiler/layouts.md is a tour.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace raddle::layout {

/// The largest size, cosize or stride for which the algebra's 64-bit arithmetic is exact.
inline constexpr int64_t maxMagnitude = int64_t{1} << 60;

/// A leaf `extent:stride` with a positive extent, or a tuple of layouts, called its modes.
class Layout {
public:
  /// The layout 1:0.
  Layout() = default;
  Layout(int64_t extent, int64_t stride) : leafExtent(extent), leafStride(stride) {}
  /// A tuple of no modes is 1:0.
  static Layout tuple(std::vector<Layout> modes);

  bool isLeaf() const { return children.empty(); }
  /// Of a leaf only.
  int64_t extent() const { return leafExtent; }
  /// Of a leaf only.
  int64_t stride() const { return leafStride; }

  /// The number of modes. A leaf is its own single mode.
  size_t rank() const { return isLeaf() ? 1 : children.size(); }
  const Layout &mode(size_t i) const { return isLeaf() ? *this : children[i]; }
  std::vector<Layout> modes() const { return isLeaf() ? std::vector<Layout>{*this} : children; }
  std::vector<Layout> leaves() const;

  /// The number of indices.
  int64_t size() const;
  /// The length of the shortest range that holds every offset.
  int64_t cosize() const;
  /// Whether the size, the cosize and every stride are within `maxMagnitude`.
  bool fits() const;

  /// The offset of an index. Past `size()`, the last leaf runs on.
  int64_t operator()(int64_t index) const;

  /// Equality of form. `8:1` and `(2,4):(1,2)` differ until they are coalesced.
  bool operator==(const Layout &other) const;

  /// As in "(6,2):(8,2)".
  std::string str() const;

private:
  int64_t leafExtent = 1;
  int64_t leafStride = 0;
  std::vector<Layout> children;
};

} // namespace raddle::layout
