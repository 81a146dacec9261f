#include "compiler/analysis/linear_form.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/ranges.h"
#include "dialects/tile/ops.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace raddle {
namespace {

/// Far above any index, and far enough below 2⁶³ that sums of such numbers can't wrap.
constexpr int64_t largestFactor = int64_t{1} << 40;

/// Each user of a long chain of sums would otherwise expand all of it.
constexpr int maxScalarDepth = 32;

bool addProduct(int64_t &sum, int64_t lhs, int64_t rhs) {
  int64_t product = 0;
  return !llvm::MulOverflow(lhs, rhs, product) && !llvm::AddOverflow(sum, product, sum) &&
         sum >= -largestFactor && sum <= largestFactor;
}

class Linearizer {
public:
  explicit Linearizer(Value opaque) : opaque(opaque) {}

  std::optional<LinearForm> formOf(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    llvm::SaveAndRestore deeper(depth, depth + 1);
    bool staysWhole = depth > maxScalarDepth && value.getType().isInteger();
    std::optional<LinearForm> form = staysWhole ? std::nullopt : expand(value);
    if (!form && value.getType().isInteger())
      form.emplace().terms[value] = 1;
    return known[value] = form;
  }

private:
  std::optional<LinearForm> expand(Value value) {
    LinearForm form;
    form.slopes.resize(tile::shapeOf(value.getType()).size());
    if (value == opaque) {
      form.terms[value] = 1;
      return form;
    }
    auto add = [&](Value operand, int64_t factor) {
      std::optional<LinearForm> part = formOf(operand);
      return part && form.add(*part, factor);
    };
    if (std::optional<int64_t> constant = getConstantIntValue(value))
      return addProduct(form.constant, *constant, 1) ? std::optional(form) : std::nullopt;
    if (!value.getDefiningOp() || !getElementTypeOrSelf(value).isInteger(64))
      return std::nullopt;

    bool linear =
        llvm::TypeSwitch<Operation *, bool>(value.getDefiningOp())
            .Case([&](arith::AddIOp op) { return add(op.getLhs(), 1) && add(op.getRhs(), 1); })
            .Case([&](arith::SubIOp op) { return add(op.getLhs(), 1) && add(op.getRhs(), -1); })
            .Case([&](arith::MulIOp op) {
              std::optional<int64_t> factor = getConstantIntValue(op.getRhs());
              return factor && add(op.getLhs(), *factor);
            })
            .Case([&](tile::BroadcastOp op) { return add(op.getSource(), 1); })
            .Case([&](tile::IotaOp op) {
              form.slopes[op.getAxis()] = tile::shapeOf(op.getType())[op.getAxis()] > 1;
              return true;
            })
            .Case([&](tile::PermuteOp op) {
              if (!add(op.getSource(), 1) || form.terms.contains(opaque))
                return false;
              form.slopes = llvm::map_to_vector<2>(op.getOrder(),
                                                   [&](int64_t axis) { return form.slopes[axis]; });
              return true;
            })
            .Default(false);
    return linear ? std::optional(form) : std::nullopt;
  }

  Value opaque;
  DenseMap<Value, std::optional<LinearForm>> known;
  int depth = 0;
};

int zeroBits(int64_t number) { return llvm::countr_zero(static_cast<uint64_t>(number)); }

/// Counts the low bits of a scalar that are zero in every launch. Wrapping doesn't disturb them.
class Alignments {
public:
  explicit Alignments(TensorClasses tensors) : tensors(tensors) {}

  int zeroBitsOf(Value scalar) {
    if (auto found = known.find(scalar); found != known.end())
      return found->second;
    LinearForm form = *LinearForm::of(scalar);
    int bits = zeroBits(form.constant);
    for (auto [term, factor] : form.terms)
      bits = std::min(bits, zeroBits(factor) +
                                std::max({computed(term), required(term), asRowLength(term)}));
    return known[scalar] = std::max(bits, asRowLength(scalar));
  }

private:
  /// Gives each variable the most that it starts with, and that an iteration keeps if all begin so.
  void settle(scf::ForOp loop) {
    auto bits = llvm::map_to_vector(loop.getInitArgs(), [&](Value start) {
      return start.getType().isInteger(64) ? zeroBitsOf(start) : 0;
    });
    for (bool isStable = false; !std::exchange(isStable, true);) {
      Alignments assuming = *this;
      for (auto [variable, own] : llvm::zip(loop.getRegionIterArgs(), bits))
        assuming.known[variable] = own;
      for (auto [next, own] : llvm::zip(loop.getYieldedValues(), bits))
        if (int kept = own > 0 ? assuming.zeroBitsOf(next) : 0; kept < own)
          std::tie(own, isStable) = std::pair(kept, false);
    }
    for (auto [variable, own] : llvm::zip(loop.getRegionIterArgs(), bits))
      known[variable] = own;
  }

  int computed(Value term) {
    if (auto argument = dyn_cast<BlockArgument>(term)) {
      auto loop = dyn_cast<scf::ForOp>(argument.getOwner()->getParentOp());
      if (!loop || term == loop.getInductionVar())
        return 0;
      if (!known.contains(term))
        settle(loop);
      return known[term];
    }
    unsigned position = cast<OpResult>(term).getResultNumber();
    return llvm::TypeSwitch<Operation *, int>(term.getDefiningOp())
        .Case([&](arith::MulIOp op) { return zeroBitsOf(op.getLhs()) + zeroBitsOf(op.getRhs()); })
        .Case<arith::MinSIOp, arith::MaxSIOp, tile::ModOp>(
            [&](auto op) { return std::min(zeroBitsOf(op.getLhs()), zeroBitsOf(op.getRhs())); })
        .Case([&](arith::SelectOp op) {
          return std::min(zeroBitsOf(op.getTrueValue()), zeroBitsOf(op.getFalseValue()));
        })
        .Case([&](scf::ForOp loop) { return zeroBitsOf(loop.getRegionIterArg(position)); })
        .Case([&](scf::IfOp op) {
          return std::min(zeroBitsOf(op.thenYield().getOperand(position)),
                          zeroBitsOf(op.elseYield().getOperand(position)));
        })
        .Case([&](tile::DivOp op) {
          std::optional<int64_t> divisor = getConstantIntValue(op.getRhs());
          bool isShift = divisor > 0 && llvm::isPowerOf2_64(*divisor);
          return isShift ? zeroBitsOf(op.getLhs()) - zeroBits(*divisor) : 0;
        })
        .Default(0);
  }

  /// What a `requires term % c == 0` promises.
  static int required(Value term) {
    int bits = 0;
    for (Operation *user : term.getUsers()) {
      auto remainder = dyn_cast<tile::ModOp>(user);
      std::optional<int64_t> modulus =
          remainder ? getConstantIntValue(remainder.getRhs()) : std::nullopt;
      if (modulus > 0 && remainder.getLhs() == term && isRequiredZero(remainder))
        bits = std::max(bits, zeroBits(*modulus));
    }
    return bits;
  }

  /// What follows where `scalar` is the length of a tensor's rows, and those are whole vectors.
  int asRowLength(Value scalar) const {
    int bits = 0;
    for (OpOperand &use : scalar.getUses()) {
      auto shape = dyn_cast<tile::ShapeOp>(use.getOwner());
      if (!shape || tensors.empty())
        continue;
      runtime::TensorClass tensor =
          tensors[cast<BlockArgument>(shape.getArgument()).getArgNumber()];
      int64_t length =
          wholeVectorBytes(tensor) / sched::bytesOf(shape.getArgument().getType().getElementType());
      // The tensor is the first operand, and its extents follow.
      if (!tensor.isAbsent && length > 0 &&
          std::cmp_equal(use.getOperandNumber(), tensor.unitAxis + 1))
        bits = std::max(bits, zeroBits(length));
    }
    return bits;
  }

  TensorClasses tensors;
  DenseMap<Value, int> known;
};

} // namespace

std::optional<LinearForm> LinearForm::of(Value value, Value opaque) {
  return Linearizer(opaque).formOf(value);
}

bool LinearForm::add(const LinearForm &other, int64_t factor) {
  bool fits = addProduct(constant, other.constant, factor);
  for (auto [term, count] : other.terms)
    fits &= addProduct(terms[term], count, factor);
  slopes.resize(std::max(slopes.size(), other.slopes.size()));
  for (auto [slope, part] : llvm::zip(slopes, other.slopes))
    fits &= addProduct(slope, part, factor);
  terms.remove_if([](const auto &term) { return term.second == 0; });
  return fits;
}

int64_t LinearForm::take(Value term) {
  int64_t factor = terms.lookup(term);
  terms.erase(term);
  return factor;
}

Value LinearForm::build(OpBuilder &builder, Location location) const {
  Value sum = arith::ConstantIntOp::create(builder, location, constant, 64);
  for (auto [term, factor] : terms) {
    Value product = builder.createOrFold<arith::MulIOp>(
        location, term, arith::ConstantIntOp::create(builder, location, factor, 64));
    sum = builder.createOrFold<arith::AddIOp>(location, product, sum);
  }
  return sum;
}

bool isMultipleOf(Value scalar, int64_t divisor, TensorClasses tensors) {
  return llvm::isPowerOf2_64(divisor) &&
         Alignments(tensors).zeroBitsOf(scalar) >= zeroBits(divisor);
}

} // namespace raddle
