#include "compiler/gradient/grafting.h"

#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/reference_shift.h"
#include "compiler/gradient/tensors.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

tile::ParallelOp blockAt(tile::KernelOp kernel, size_t position) {
  return *std::next(kernel.getOps<tile::ParallelOp>().begin(), static_cast<ptrdiff_t>(position));
}

bool isPrivate(Value tensor, tile::ParallelOp block) {
  return accessOf(tensor) == tile::Access::Scratch &&
         llvm::all_of(tensor.getUsers(), [&](Operation *user) {
           return isa<tile::ShapeOp, tile::ExtentOp>(user) || block->isAncestor(user);
         });
}

/// How a block uses a tensor that is not its own.
struct Use {
  Value tensor;
  bool reads = false, stores = false, adds = false;
};

/// By the tensors' names. Those of tapes may be numbered otherwise, but their shapes tell them
/// apart.
std::map<StringRef, Use> usesOf(tile::ParallelOp block) {
  std::map<StringRef, Use> uses;
  block.walk([&](Operation *op) {
    Value tensor = tile::tensorAccessedBy(op);
    if (!tensor || isPrivate(tensor, block))
      return;
    Use &use = uses.try_emplace(nameOf(tensor), tensor).first->second;
    (isRead(op) ? use.reads : isAdd(op) ? use.adds : use.stores) = true;
  });
  return uses;
}

/// The extent as a launch computes it. A scalar argument is in the same place in both kernels.
bool haveOneShape(Value a, Value b) {
  return a.getType() == b.getType() &&
         llvm::equal(declaredExtentsOf(a), declaredExtentsOf(b),
                     [](Value x, Value y) { return toHostExpr(x) == toHostExpr(y); });
}

Value argumentNamed(tile::KernelOp kernel, StringRef name) {
  return *llvm::find_if(kernel.getBody()->getArguments(),
                        [&](Value each) { return nameOf(each) == name; });
}

} // namespace

std::vector<double> floatConstantsOf(tile::KernelOp kernel) {
  std::set<double> constants;
  kernel.walk([&](arith::ConstantOp constant) {
    if (std::optional<double> value = uniformFloatOf(constant); value && std::isnormal(*value))
      constants.insert(*value);
  });
  return {constants.begin(), constants.end()};
}

bool haveOnePlan(tile::KernelOp a, tile::KernelOp b) {
  auto planOf = [](tile::KernelOp kernel) {
    std::vector<std::vector<std::tuple<StringRef, bool, bool, bool>>> plan;
    for (tile::ParallelOp block : kernel.getOps<tile::ParallelOp>()) {
      plan.emplace_back();
      for (const auto &[name, use] : usesOf(block))
        plan.back().emplace_back(name, use.reads, use.stores, use.adds);
    }
    return plan;
  };
  return planOf(a) == planOf(b);
}

bool haveOneSignature(tile::KernelOp a, tile::KernelOp b) {
  auto tensorsOf = [](tile::KernelOp kernel) {
    return llvm::filter_to_vector(kernel.getBody()->getArguments(), [](Value each) {
      return isa<tile::ViewType>(each.getType()) && accessOf(each) != tile::Access::Scratch;
    });
  };
  return llvm::equal(tensorsOf(a), tensorsOf(b), haveOneShape);
}

bool canGraft(tile::KernelOp into, tile::KernelOp from, size_t block) {
  return llvm::all_of(usesOf(blockAt(from, block)), [&](const auto &each) {
    return haveOneShape(argumentNamed(into, each.first), each.second.tensor);
  });
}

bool differ(tile::KernelOp a, tile::KernelOp b, size_t block) {
  auto printOf = [&](tile::KernelOp kernel) {
    std::vector<Type> types;
    std::vector<std::optional<runtime::Expr>> scalars;
    blockAt(kernel, block).walk([&](Operation *op) {
      llvm::append_range(types, op->getResultTypes());
      for (Value operand : op->getOperands())
        if (operand.getParentBlock() == kernel.getBody() && operand.getType().isInteger())
          scalars.push_back(toHostExpr(operand));
    });
    return std::pair(types, scalars);
  };
  return printOf(a) != printOf(b);
}

void graft(tile::KernelOp into, tile::KernelOp from, size_t position) {
  tile::ParallelOp old = blockAt(into, position), block = blockAt(from, position);
  IRMapping mapping;
  mapping.map(llvm::to_vector_of<Value>(from.getOps<tile::RoundOp>()),
              llvm::to_vector_of<Value>(into.getOps<tile::RoundOp>()));
  auto bring = [&](auto &self, Value value) -> Value {
    if (mapping.contains(value))
      return mapping.lookup(value);
    auto all = [&](ValueRange values) {
      return llvm::map_to_vector(values, [&](Value each) { return self(self, each); });
    };
    if (Operation *op = value.getDefiningOp()) {
      all(op->getOperands());
      hostBuilder(into).clone(*op, mapping);
    } else if (isPrivate(value, block)) {
      mapping.map(value,
                  addTensor(into, "own_" + nameOf(value), tile::Access::Scratch, elementOf(value),
                            all(declaredExtentsOf(value)), value.getLoc()));
      mapping.lookup(value).setType(value.getType());
    } else {
      mapping.map(value, argumentNamed(into, nameOf(value)));
    }
    return mapping.lookup(value);
  };
  llvm::SetVector<Value> used(llvm::from_range, block.getCounts());
  getUsedValuesDefinedAbove(block.getRegion(), used);
  for (Value value : used)
    bring(bring, value);
  OpBuilder(old).clone(*block, mapping);
  old.erase();
  for (tile::RequireOp require : from.getOps<tile::RequireOp>())
    if (llvm::none_of(into.getOps<tile::RequireOp>(), [&](tile::RequireOp known) {
          return toHostExpr(known.getCondition()) == toHostExpr(require.getCondition());
        })) {
      bring(bring, require.getCondition());
      hostBuilder(into).clone(*require, mapping);
    }
}

} // namespace raddle::gradient
