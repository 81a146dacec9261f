// Writes a random kernel that has a derivative, from the top down as ../writer.h does. Its data are
// real numbers near 1 and its terms are of f32, so it needs no bounds. Instead it knows which
// indices a tile's axes follow, since those decide what a gradient must sum, mask and reorder.
#pragma once

#include "tests/generated/choices.h"
#include "tests/generated/draft.h"

#include <set>

namespace raddle::test::smooth {

/// The index of a loop or of a parallel range; or, without a name, an axis that is taken whole.
struct Index {
  std::string name;
  int64_t length = 0; ///< Of a span; 0 for an integer.
  std::string size;   ///< The length as it is written.
  Extent extent;      ///< Of the tensors that it runs through.
  int64_t trips = 1;  ///< At most.
  bool isParallel = false;
  bool isAuto = false;     ///< Whether the compiler chooses the length, which then mustn't show.
  std::string window = {}; ///< For a sequence of a packed batch, its `lo:hi`,
  std::string owner = {};  ///< the index that chose it,
  std::string limit = {};  ///< and its length. For any other, the extent.
  /// If set, the positions from this one on, or past the limit, are thrown away. They may be NaN.
  std::optional<int64_t> live = {};

  std::string span() const { return name.empty() ? fmt::format("span(0, {})", size) : name; }
  bool isUnit() const { return name.empty() && length == 1; }
};

using Axes = std::vector<Index>; ///< Of a tile; empty for a scalar.

Index whole(int64_t length);
Axes with(Axes axes, size_t axis, Index index);
/// For an operand whose every position counts along that axis.
Axes mixedAlong(Axes axes, size_t axis);
std::string sizesOf(const Axes &axes);
/// A tile of the indices along one axis, which broadcasts to the others.
std::string positions(const Axes &axes, size_t axis);
/// A subscript of a tile that has `index` at that axis, and takes all of the others.
std::string along(const Axes &axes, size_t axis, std::string_view index);

struct Name {
  std::string text;
  Axes axes;
};

/// One axis of an access.
struct Subscript {
  std::string text;
  Extent extent;
  std::string view = {};
};

struct Place {
  DraftTensor *tensor = nullptr;
  std::string text;
  Axes axes;
};

/// A loop over spans, and the tests that leave just the positions that it is meant for.
struct Sweep {
  Index index;
  std::string mask;
};

class Writer {
public:
  explicit Writer(Chooser &chooser) : choose(chooser) {}

  std::string kernel();

private:
  // blocks.cpp: kernels, blocks and statements.
  void request();
  void block();
  std::string parallelRange(Index &index);
  void nested(const std::string &header, const std::function<void()> &body);
  void statement(const Axes &axes);
  void store(const Axes &axes, const std::string &value = {});
  void add(const Axes &axes);
  void rewrite(const Place &place, bool isInPlace);
  bool mayStore(const Axes &axes) const;

  // memory.cpp
  Extent extentNear(int64_t size);
  DraftTensor &tensor(const std::vector<Subscript> &subscripts, std::string access,
                      std::string data);
  std::string table(const Extent &size, int64_t from, int64_t to, std::string_view order = {});
  std::string window(const Index &owner, int64_t longest, Index &packed);
  Subscript readAt(const Index &index, bool &mayGather);
  Subscript writeAt(const Index &index, bool mayCollide, bool &mayScatter);
  std::string load(const Axes &axes);
  std::string loadAgain(const Axes &axes);
  std::string loadSingular(const Axes &axes);
  Place place(const Axes &axes, bool mayCollide);

  // terms.cpp: the choice of a form, and the forms that work by element.
  std::string term(const Axes &axes);
  std::string broadcastable(const Axes &axes);
  std::string let(const Axes &axes, const std::string &expression);
  std::vector<std::string> namesFor(const Axes &axes) const;
  std::string number();
  std::string function(const Axes &axes);
  std::string combined(const Axes &axes, const std::string &first);
  std::string masked(const Axes &axes);
  std::string declared(const Axes &axes);
  std::string condition();
  std::string branched(const Axes &axes);

  // tiles.cpp: the forms that move elements or combine them.
  int64_t length();
  Index innerAxis(const Axes &taken);
  std::optional<size_t> fixedAxisOf(const Axes &axes);
  std::string dot(const std::string &left, const std::string &right, int64_t depth);
  std::string factor(const Axes &axes);
  std::string product(const Axes &axes);
  std::string scaledProduct(const Axes &axes);
  std::string reduced(const Axes &axes, std::string_view kind,
                      const std::function<Sweep(const Axes &, size_t)> &open);
  std::string reduction(const Axes &axes);
  std::string normalized(const Axes &axes, size_t axis);
  std::string scanned(const Axes &axes, size_t axis);
  std::string moved(const Axes &axes, size_t axis);

  // loops.cpp
  int64_t trips() const;
  std::vector<Index> integers() const;
  Index newSpan(bool mayBeAuto);
  Index newInteger(int64_t most);
  void enter(const std::string &header, const Index &index);
  void leave();
  Index spans(bool mayBeAuto);
  Sweep sweep(const Axes &axes, size_t axis, bool mayBeLong = false);
  void count(int64_t most);
  std::string variable(const Axes &axes, const std::string &initial);
  std::string streamed(const Axes &axes);
  std::string folded(const Axes &axes);
  std::string onlineSoftmax(const Axes &axes);
  std::string recurrence(const Axes &axes);

  /// The weight of what keeps a gradient off the paths that make it fast.
  int odd(int weight) const { return isOrdinary ? weight / 6 : weight; }

  Chooser &choose;
  Draft draft;

  /// What holds at the current line.
  struct Scope {
    std::vector<Index> indices;
    std::vector<Name> names;
    bool isPartial = false;   ///< Whether a store here may miss some elements of its tensor.
    bool isUnbounded = false; ///< Whether only the data limit how often the line runs.
  } scope;
  std::vector<Scope> outer;
  std::vector<DraftTensor *> readable; ///< Finite inputs, and what earlier blocks wrote.
  std::vector<DraftTensor *> written;  ///< By this block.
  std::set<const DraftTensor *> read;  ///< By this block.
  int termsLeft = 0;
  int depth = 0; ///< Of terms.
  bool isLastBlock = true;
  bool isOrdinary = false; ///< Whether it is built around loops of dots, as real kernels are.
  bool isLarge = false;    ///< Whether tiles suit the tensor cores.
  bool hasAuto = false;    ///< Whether the compiler chooses some lengths.
  bool isNarrow = false;   ///< Whether some tensors and factors are of the parameter `T`.
};

} // namespace raddle::test::smooth
