// Writes a random kernel from the top down: a block chooses its stores, a store asks for a value
// of some type and shape, and each form of value asks for its operands in turn. So no code is dead,
// and the lines of each operand are written before the line that uses it.
#pragma once

#include "tests/generated/choices.h"
#include "tests/generated/draft.h"

namespace raddle::test {

using Shape = std::vector<int64_t>; ///< Empty for a scalar.

int64_t elementsOf(const Shape &shape);

struct Term {
  std::string text;
  Type type;
  Shape shape;
  Bounds bounds;
};

/// What a term is likely to be, where real kernels have habits that the compiler looks for.
enum class Leaning : uint8_t { None, Load, Gather, Product, Loop };

struct Want {
  Type type;
  Shape shape;
  Leaning leaning = Leaning::None;
  bool toleratesError = false; ///< Only of f32 whose every use, up to its store, is continuous.

  Want with(Shape other) const { return {type, std::move(other), Leaning::None, toleratesError}; }
  Want as(Type other) const { return {other, shape, leaning, toleratesError && other == type}; }
};

/// The index of a loop or of a parallel range.
struct Index {
  std::string name;
  int64_t length = 0; ///< Of a span; 0 for an integer.
  Extent end;         ///< No index starts past it.
  int64_t trips = 1;  ///< At most.
  bool isParallel = false;
  bool coversExtent = true; ///< Whether it always runs from 0 to `end`.
  std::string window = {};  ///< For a sequence of a packed batch, its `lo:hi`,
  std::string owner = {};   ///< the index that chose it,
  Extent packed = {};       ///< and the length of the whole batch.
  std::string counter = {}; ///< The number of the trip, in a `while`.

  /// The number of the trip, as an expression.
  std::string ordinal() const {
    return !counter.empty() ? counter : length ? name + ".index" : name;
  }
};

struct Variable {
  Term term;                  ///< Its bounds hold for the assignments written so far,
  double capacity = 0;        ///< and this for any that follow.
  int64_t trips = 1;          ///< How often its declaration runs.
  std::string reduction = {}; ///< "sum", "max" or "min", if it is a running reduction.
};

/// A tensor's elements as the left side of a store.
struct Place {
  DraftTensor *tensor = nullptr;
  std::string text;
  bool isCovered = true; ///< Whether the work items together store every element.
};

class Writer {
public:
  explicit Writer(Chooser &chooser) : choose(chooser) {}

  std::string kernel();

private:
  // generate.cpp: blocks, statements and variables.
  void block();
  void schedule();
  void statement(const Shape &shape);
  void control(const Shape &shape, const std::function<void()> &first);
  void nested(const std::string &header, const std::function<void()> &body);
  void declare(const Want &want);
  double repeatsOf(size_t variable) const;
  double roomIn(size_t variable) const;
  void update(size_t variable);
  Term folded(const Want &want);

  // ranges.cpp: extents, indices and loops.
  int64_t extent(int64_t others);
  Extent sized(int64_t size);
  std::string range(Index &index, int64_t mostTrips);
  void loop(int64_t length, const std::function<void()> &body, int64_t longest = 6);
  Term position();
  Term offset();
  std::string atRunTime(const std::string &integer) const;
  std::string subscriptOffset();
  std::string scatterIndex(const Extent &extent, const std::string &along, bool mayCollide);
  std::optional<Index> spanInScope(int64_t length, const std::vector<std::string> &taken = {});
  Term indices(const Want &want);
  int64_t trips() const;

  // memory.cpp
  std::string placement();
  DraftTensor &input(Type type, std::vector<Extent> shape, std::optional<double> reach = {});
  DraftTensor &table(Extent size, std::string_view data, int64_t largest);
  std::string uniformWindow(const Extent &extent);
  Term load(const Want &want);
  Term loadAsStored(const Want &want);
  Place place(Type type, const Shape &shape, bool mayCollide);
  void store(const Shape &shape);
  Term throughMemory(const Want &want);
  bool mayUpdate(const Want &want) const;
  Term updated(const Want &want);

  // atomics.cpp
  void addAtomically(const Shape &shape);
  Type fetchedType();
  void fetchShared(const Shape &shape);
  Term fetched(const Want &want);

  // steering.cpp: scalars from tiles, `while`, and jumps.
  Term steeringTile();
  Term element(const Want &want);
  std::string elementBelow(int64_t count);
  std::string verdict();
  void jump(std::string_view word);
  void whileLoop(Index index, int64_t mostTrips, const std::function<void()> &body);

  // terms.cpp: the choice of a form, and the forms that work by element.
  Term term(const Want &want);
  Term broadcastable(const Want &want);
  Term let(Type type, Shape shape, Bounds bounds, const std::string &expression);
  Term cast(Term term, Type type);
  Term tame(Term term, double limit);
  double stepsOf(Type type) const;
  Type anyType();
  Type arithmeticType(Type wanted);
  std::vector<Term> namesOfShape(const Shape &shape) const;
  Term reused(const Want &want);
  Term uniform(const Want &want);
  Term converted(const Want &want);
  Term arithmetic(const Want &want);
  Term combine(char sign, Term left, Term right, bool toleratesError);
  Term quotient(const Want &want);
  Term selection(const Want &want);
  Term comparison(const Want &want);
  Term logic(const Want &want);
  Term rounded(const Want &want);
  Term function(const Want &want);

  // bits.cpp
  Term bitwise(const Want &want);
  Term hashed(const Want &want);
  Term withFixedBits(const Want &want);
  Term reinterpreted(const Want &want);
  Term drawn(const Want &want);

  // tiles.cpp: the forms that move elements.
  Term reduce(Term term, size_t axis, bool toleratesError);
  Term reduction(const Want &want);
  Term centred(const Want &want);
  Term runningSum(const Want &want);
  Term permuted(const Want &want);
  Term reshaped(const Want &want);
  Term sliced(const Want &want);
  Term joined(const Want &want);

  // orders.cpp: sorts and scans.
  Term ranked(const Want &want);
  Term scanned(const Want &want);

  // names.cpp
  Term called(const Want &want);
  std::string constant(int64_t number);
  Term queried(const Want &want);
  Term optional(const Want &want);

  // products.cpp
  Type factorType();
  Type integerFactorType();
  Type anyFactorType();
  Type partnerOf(Type type);
  Term factor(Type type, Shape shape);
  Term multiply(Term left, Term right, double limit);
  Term product(const Want &want);
  Term scaledProduct(const Want &want);
  Term softmax(const Want &want);

  // operands.cpp
  Term operand(Type type, Shape shape);
  Term picked(const Want &want);
  Term widened(const Want &want);
  Term decoded(const Want &want);
  Term weights(Type type, Shape shape);
  std::pair<std::string, Extent> movingSpan(int64_t length);
  std::string labels(const Shape &shape);
  std::string lineMask(const Shape &shape);
  std::string gatherIndex(const std::string &along, const Extent &count, const Extent &rows);

  // streams.cpp: loops of dots, and running reductions.
  std::string condition();
  Term adjusted(Term tile);
  Term scores(const Want &want);
  void declareRunning(const Want &want);
  void absorb(size_t variable, Term tile);
  Term running(const Want &want);
  void addProduct(size_t sum, Type type, int64_t length, bool isChained);
  Term streamed(const Want &want);

  /// The weight of what keeps a kernel off the compiler's fastest paths.
  int odd(int weight) const { return isOrdinary ? weight / 8 : weight; }

  Chooser &choose;
  Draft draft;

  /// What names mean at the current line.
  struct Scope {
    std::vector<Index> indices;
    std::vector<Term> names;
    std::vector<Variable> variables;
  } scope;
  std::vector<DraftTensor *> readable; ///< Inputs, and what earlier blocks wrote.
  std::vector<DraftTensor *> written;  ///< By this block.
  int nesting = 0;                     ///< Of loops and conditions.
  int depth = 0;                       ///< Of terms.
  int termsLeft = 0;
  int dotsLeft = 0;
  bool isLastBlock = true;
  bool isOrdinary = false;
  bool isStreaming = false; ///< Whether it is ordinary, and built around loops of dots.
  bool isWide = false; ///< Whether their sums have few rows, so that consumers split the columns.
  bool isUnaligned = false;  ///< Whether many tensors have rows that TMA can't address.
  int64_t largestTile = 0;   ///< In elements.
  bool hasShortSums = false; ///< Whether dots may be `fast`, which leaves f32 fewer digits.
};

} // namespace raddle::test
