#include "compiler/interpreter/compute.h"

#include "compiler/analysis/host_expr.h"
#include "runtime/narrow_floats.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <bit>
#include <cmath>

using namespace mlir;

namespace raddle::interpreter {
namespace {

using Operands = ArrayRef<const Elements *>;
using tile::shapeOf;

/// The vector that holds elements of C++ type T.
template <typename T>
auto &vectorOf(auto &elements) {
  if constexpr (std::is_floating_point_v<T>)
    return elements.reals;
  else
    return elements.integers;
}

/// Calls `make` with a value of the C++ type that holds `value`'s elements.
Computation forTypeOf(Value value, auto make) {
  return getElementTypeOrSelf(value).isFloat() ? Computation(make(float{}))
                                               : Computation(make(int64_t{}));
}

size_t countOf(Value value) { return computeProduct(shapeOf(value.getType())); }

float dropLowBits(float value, int bits) {
  if (std::isnan(value))
    return value;
  auto word = std::bit_cast<uint32_t>(value);
  word += (1U << (bits - 1)) - 1 + (word >> bits & 1);
  return std::bit_cast<float>(word >> bits << bits);
}

/// A float that any coarser type rounds as it would round `value` itself: the last bit is set if
/// any was dropped.
float roundToOdd(int64_t value) {
  uint64_t magnitude = value < 0 ? -static_cast<uint64_t>(value) : value;
  int dropped = std::max(llvm::bit_width(magnitude) - std::numeric_limits<float>::digits, 0);
  uint64_t kept = magnitude >> dropped;
  auto real = std::ldexp(static_cast<float>(kept | (kept << dropped != magnitude)), dropped);
  return value < 0 ? -real : real;
}

/// Applies `function` to the elements of one or two operands, and rounds what it gives.
template <typename In, typename Function>
Computation elementwise(Operation *op, Function function) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  bool rounds = type.isFloat() && !type.isF32();
  return [=](Operands operands, Elements &result) {
    const auto &lhs = vectorOf<In>(*operands.front()), &rhs = vectorOf<In>(*operands.back());
    auto at = [&](size_t i) {
      if constexpr (std::is_invocable_v<Function, In>)
        return function(lhs[i]);
      else
        return function(lhs[i], rhs[i]);
    };
    auto &out = vectorOf<decltype(at(0))>(result);
    out.resize_for_overwrite(lhs.size());
    for (size_t i = 0; i < lhs.size(); ++i)
      out[i] = at(i);
    if (rounds)
      for (float &real : result.reals)
        real = roundTo(type, real);
  };
}

/// Integer arithmetic wraps.
template <typename Function>
Computation wrapping(Operation *op, Function function) {
  return elementwise<int64_t>(op, [=](uint64_t a, uint64_t b) { return function(a, b); });
}

template <typename T>
T maximum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>)
    if (std::isnan(b) || (a == b && std::signbit(a)))
      return b;
  return std::max(a, b);
}

template <typename T>
T minimum(T a, T b) {
  if constexpr (std::is_floating_point_v<T>)
    if (std::isnan(b) || (a == b && std::signbit(b)))
      return b;
  return std::min(a, b);
}

/// `predicate` is spelled like "slt" or "une".
template <typename T>
Computation comparison(Operation *op, StringRef predicate) {
  if (predicate.ends_with("eq"))
    return elementwise<T>(op, std::equal_to<T>());
  if (predicate.ends_with("ne"))
    return elementwise<T>(op, std::not_equal_to<T>());
  if (predicate.ends_with("lt"))
    return elementwise<T>(op, std::less<T>());
  if (predicate.ends_with("le"))
    return elementwise<T>(op, std::less_equal<T>());
  if (predicate.ends_with("gt"))
    return elementwise<T>(op, std::greater<T>());
  return elementwise<T>(op, std::greater_equal<T>());
}

Computation constant(arith::ConstantOp op) {
  Attribute scalar = op.getValue();
  if (auto splat = dyn_cast<SplatElementsAttr>(scalar))
    scalar = splat.getSplatValue<Attribute>();
  size_t count = countOf(op);
  if (auto real = dyn_cast<FloatAttr>(scalar)) {
    // LLVM widens the NaN of e8m0 to an infinity.
    float value = real.getValue().isNaN() ? NAN : static_cast<float>(real.getValueAsDouble());
    return [=](Operands, Elements &result) { result.reals.assign(count, value); };
  }
  int64_t value = tile::integerValue(cast<IntegerAttr>(scalar));
  return [=](Operands, Elements &result) { result.integers.assign(count, value); };
}

Computation conversion(tile::CastOp op) {
  Type to = getElementTypeOrSelf(op.getType());
  bool fromFloat = getElementTypeOrSelf(op.getSource()).isFloat();
  if (to.isInteger(1))
    return forTypeOf(op.getSource(),
                     [&]<typename T>(T) { return elementwise<T>(op, [](T x) { return x != 0; }); });
  if (to.isFloat() && fromFloat)
    return elementwise<float>(op, [](float x) { return x; });
  if (to.isFloat())
    return elementwise<int64_t>(op, [isF32 = to.isF32()](int64_t x) {
      return isF32 ? static_cast<float>(x) : roundToOdd(x);
    });

  if (!fromFloat && to.isUnsignedInteger(32))
    return elementwise<int64_t>(op, [](int64_t x) { return static_cast<uint32_t>(x); });
  auto [low, high] = tile::integerLimits(to);
  if (!fromFloat)
    return elementwise<int64_t>(op, [=](int64_t x) { return std::clamp(x, low, high); });
  return elementwise<float>(op, [=](float x) -> int64_t {
    if (std::isnan(x))
      return 0;
    return x <= static_cast<float>(low)    ? low
           : x >= static_cast<float>(high) ? high
                                           : static_cast<int64_t>(x);
  });
}

Computation selection(arith::SelectOp op) {
  return forTypeOf(op, []<typename T>(T) {
    return [](Operands operands, Elements &result) {
      ArrayRef<int64_t> mask = operands[0]->integers;
      auto &out = vectorOf<T>(result);
      out.resize_for_overwrite(vectorOf<T>(*operands[1]).size());
      for (size_t i = 0; i < out.size(); ++i)
        out[i] = vectorOf<T>(*operands[mask[mask.size() == 1 ? 0 : i] ? 1 : 2])[i];
    };
  });
}

/// Sums in double, so that the result is as good as any order of summation allows.
void multiply(ArrayRef<double> lhs, ArrayRef<double> rhs, int64_t depth, const Elements *acc,
              Elements &result) {
  int64_t rows = std::ssize(lhs) / depth, columns = std::ssize(rhs) / depth;
  std::vector<double> sums(columns);
  result.reals.resize_for_overwrite(rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    if (acc)
      std::copy_n(&acc->reals[row * columns], columns, sums.begin());
    else
      llvm::fill(sums, 0.0);
    for (int64_t k = 0; k < depth; ++k) {
      double factor = lhs[row * depth + k];
#pragma clang loop vectorize(assume_safety) interleave_count(4)
      for (int64_t column = 0; column < columns; ++column)
        sums[column] += factor * rhs[k * columns + column];
    }
    llvm::copy(sums, &result.reals[row * columns]);
  }
}

std::vector<double> inDouble(const Elements *tile) {
  return {tile->reals.begin(), tile->reals.end()};
}

Computation integerProduct(tile::DotOp op) {
  return [depth = op.getLhs().getType().getDimSize(1), columns = op.getType().getDimSize(1),
          count = countOf(op),
          adds = static_cast<bool>(op.getAcc())](Operands operands, Elements &result) {
    result.integers.assign(count, 0);
    if (adds)
      result.integers = operands[2]->integers;
    for (auto [position, factor] : llvm::enumerate(operands[0]->integers))
      for (int64_t column = 0; column < columns; ++column)
        result.integers[position / depth * columns + column] +=
            factor * operands[1]->integers[position % depth * columns + column];
    for (int64_t &sum : result.integers)
      sum = std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX);
  };
}

Computation product(tile::DotOp op) {
  if (op.getType().getElementType().isInteger())
    return integerProduct(op);
  return [depth = op.getLhs().getType().getDimSize(1),
          adds = static_cast<bool>(op.getAcc())](Operands operands, Elements &result) {
    multiply(inDouble(operands[0]), inDouble(operands[1]), depth, adds ? operands.back() : nullptr,
             result);
  };
}

Computation scaledProduct(tile::DotScaledOp op) {
  int64_t depth = op.getLhs().getType().getDimSize(1), columns = op.getType().getDimSize(1);
  return [=, group = op.getGroupSize(), adds = static_cast<bool>(op.getAcc())](Operands operands,
                                                                               Elements &result) {
    std::vector<double> lhs = inDouble(operands[0]), rhs = inDouble(operands[2]);
    for (auto [position, element] : llvm::enumerate(lhs))
      element *= std::abs(operands[1]->reals[position / group]);
    for (auto [position, element] : llvm::enumerate(rhs))
      element *=
          std::abs(operands[3]->reals[position / columns / group * columns + position % columns]);
    multiply(lhs, rhs, depth, adds ? operands.back() : nullptr, result);
  };
}

Computation reduction(tile::ReduceOp op) {
  ArrayRef<int64_t> shape = op.getSource().getType().getShape();
  int64_t extent = shape[op.getAxis()], inner = computeProduct(shape.drop_front(op.getAxis() + 1));
  return forTypeOf(op, [=, kind = op.getKind()]<typename T>(T) {
    return [=](Operands operands, Elements &result) {
      const auto &source = vectorOf<T>(*operands[0]);
      auto &out = vectorOf<T>(result);
      out.resize_for_overwrite(source.size() / extent);
      for (auto [position, reduced] : llvm::enumerate(out)) {
        const T *line = &source[position / inner * inner * extent + position % inner];
        std::conditional_t<std::is_integral_v<T>, uint64_t, double> sum = 0;
        T best = line[0];
        for (int64_t i = 0; i < extent; ++i) {
          T element = line[i * inner];
          sum += element;
          best = kind == tile::ReduceKind::Max ? maximum(best, element) : minimum(best, element);
        }
        reduced = kind == tile::ReduceKind::Sum ? static_cast<T>(sum) : best;
      }
    };
  });
}

/// Visits offset + Σ index·stride for each index of `shape`, in row-major order.
void walk(ArrayRef<int64_t> shape, ArrayRef<int64_t> strides, int64_t offset, auto &&visit) {
  for (int64_t i = 0; i < shape.front(); ++i, offset += strides.front())
    if (shape.size() == 1)
      visit(offset);
    else
      walk(shape.drop_front(), strides.drop_front(), offset, visit);
}

/// Reads the source as a strided array of the result's shape.
Computation restride(Value result, const SmallVector<int64_t> &strides, int64_t offset = 0) {
  return forTypeOf(result, [&]<typename T>(T) {
    return [strides, offset, shape = shapeOf(result.getType()),
            count = countOf(result)](Operands operands, Elements &elements) {
      const T *source = vectorOf<T>(*operands[0]).data();
      vectorOf<T>(elements).resize_for_overwrite(count);
      T *out = vectorOf<T>(elements).data();
      walk(shape, strides, offset, [&](int64_t position) { *out++ = source[position]; });
    };
  });
}

Computation broadcast(tile::BroadcastOp op) {
  ArrayRef<int64_t> from = shapeOf(op.getSource().getType());
  SmallVector<int64_t> strides(op.getType().getRank(), 0);
  for (auto [stride, extent, own] : llvm::zip(strides, from, computeStrides(from)))
    stride = extent == 1 ? 0 : own;
  return restride(op, strides);
}

Computation slice(tile::SliceOp op) {
  SmallVector<int64_t> strides = computeStrides(op.getSource().getType().getShape());
  int64_t offset = linearize(op.getOffsets(), strides);
  for (auto [stride, step, count] : llvm::zip(strides, op.getStrides(), op.getType().getShape()))
    stride *= count == 1 ? 0 : step;
  return restride(op, strides, offset);
}

Computation iota(tile::IotaOp op) {
  SmallVector<int64_t> strides(op.getType().getRank(), 0);
  strides[op.getAxis()] = 1;
  return [strides, shape = op.getType().getShape()](Operands, Elements &result) {
    result.integers.clear();
    walk(shape, strides, 0, [&](int64_t index) { result.integers.push_back(index); });
  };
}

/// Takes a run of elements from each of two operands in turn, `turns` times.
Computation alternate(Value result, int64_t turns) {
  return forTypeOf(result, [=]<typename T>(T) {
    return [=](Operands operands, Elements &elements) {
      vectorOf<T>(elements).clear();
      for (int64_t turn = 0; turn < turns; ++turn)
        for (const Elements *operand : operands) {
          ArrayRef<T> source = vectorOf<T>(*operand);
          size_t run = source.size() / turns;
          llvm::append_range(vectorOf<T>(elements), source.slice(turn * run, run));
        }
    };
  });
}

Computation mathFunction(Operation *op) {
  using Function = double (*)(double);
  auto is = [](Function function) { return [=](auto) { return function; }; };
  Function function = llvm::TypeSwitch<Operation *, Function>(op)
                          .Case<math::AbsFOp>(is(std::fabs))
                          .Case<math::FloorOp>(is(std::floor))
                          .Case<math::CeilOp>(is(std::ceil))
                          .Case<math::RoundEvenOp>(is(std::nearbyint))
                          .Case<math::ExpM1Op>(is(std::expm1))
                          .Case<math::Log1pOp>(is(std::log1p))
                          .Case<math::ExpOp>(is(std::exp))
                          .Case<math::Exp2Op>(is(std::exp2))
                          .Case<math::LogOp>(is(std::log))
                          .Case<math::Log2Op>(is(std::log2))
                          .Case<math::SqrtOp>(is(std::sqrt))
                          .Case<math::RsqrtOp>(is([](double x) { return 1 / std::sqrt(x); }))
                          .Case<math::TanhOp>(is(std::tanh))
                          .Case<math::ErfOp>(is(std::erf))
                          .Case<math::SinOp>(is(std::sin))
                          .Case<math::CosOp>(is(std::cos))
                          .Default(Function());
  return function ? elementwise<float>(op, function) : Computation();
}

} // namespace

float roundTo(Type type, float value) {
  if (type.isF16())
    return static_cast<_Float16>(value);
  if (tile::isNarrow(type))
    return decodeNarrow(toElementType(type), encodeNarrow(toElementType(type), value));
  return type.isF32() ? value : dropLowBits(value, type.isBF16() ? 16 : 13);
}

Computation computationOf(Operation *op) {
  auto integers = [&](auto function) { return [=](auto) { return wrapping(op, function); }; };
  auto signedIntegers = [&](auto function) {
    return [=](auto) { return elementwise<int64_t>(op, function); };
  };
  auto reals = [&](auto function) {
    return [=](auto) { return elementwise<float>(op, function); };
  };
  return llvm::TypeSwitch<Operation *, Computation>(op)
      .Case(&constant)
      .Case<arith::AddIOp>(integers(std::plus()))
      .Case<arith::SubIOp>(integers(std::minus()))
      .Case<arith::MulIOp>(integers(std::multiplies()))
      .Case<arith::AndIOp>(integers(std::bit_and()))
      .Case<arith::OrIOp>(integers(std::bit_or()))
      .Case<arith::XOrIOp>(integers(std::bit_xor()))
      .Case<tile::DivOp>(signedIntegers(tile::floorDiv))
      .Case<tile::ModOp>(signedIntegers(tile::floorMod))
      .Case<tile::ShlOp>(signedIntegers(tile::shiftLeft))
      .Case<tile::ShrOp>(signedIntegers(tile::shiftRight))
      .Case<arith::MaxSIOp>(signedIntegers(maximum<int64_t>))
      .Case<arith::MinSIOp>(signedIntegers(minimum<int64_t>))
      .Case<arith::AddFOp>(reals(std::plus<float>()))
      .Case<arith::SubFOp>(reals(std::minus<float>()))
      .Case<arith::MulFOp>(reals(std::multiplies<float>()))
      .Case<arith::DivFOp>(reals(std::divides<float>()))
      .Case<math::PowFOp>(reals([](double x, double y) { return std::pow(x, y); }))
      .Case<arith::NegFOp>(reals(std::negate<float>()))
      .Case<arith::MaximumFOp>(reals(maximum<float>))
      .Case<arith::MinimumFOp>(reals(minimum<float>))
      .Case([&](arith::CmpIOp compare) {
        return comparison<int64_t>(op, stringifyEnum(compare.getPredicate()));
      })
      .Case([&](arith::CmpFOp compare) {
        return comparison<float>(op, stringifyEnum(compare.getPredicate()));
      })
      .Case<tile::BitcastOp, tile::RandomOp>(bitComputationOf)
      .Case<tile::ShuffleOp, tile::SortOp>(reorderingOf)
      .Case<tile::FreezeOp, tile::ExtractOp, tile::ContinuesOp>(
          [](auto) { return [](Operands operands, Elements &result) { result = *operands[0]; }; })
      .Case(&selection)
      .Case(&conversion)
      .Case(&product)
      .Case(&scaledProduct)
      .Case(&reduction)
      .Case(&iota)
      .Case(&broadcast)
      .Case(&slice)
      .Case([](tile::PermuteOp permute) {
        SmallVector<int64_t> strides = computeStrides(permute.getSource().getType().getShape());
        return restride(permute, applyPermutation(strides, permute.getOrder()));
      })
      .Case([](tile::ReshapeOp reshape) {
        return restride(reshape, computeStrides(reshape.getType().getShape()));
      })
      .Case([](tile::ConcatOp concat) {
        return alternate(concat,
                         computeProduct(concat.getType().getShape().take_front(concat.getAxis())));
      })
      .Case([](tile::InterleaveOp interleave) {
        return alternate(interleave, countOf(interleave.getLhs()));
      })
      .Default(mathFunction);
}

} // namespace raddle::interpreter
