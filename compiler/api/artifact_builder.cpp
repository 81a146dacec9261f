#include "compiler/api/artifact_builder.h"

#include "runtime/arguments.h"

namespace raddle::jit {
namespace {

using runtime::Expr;
using runtime::Variant;

constexpr size_t mostVariants = 12, mostFallbacks = 2;

/// An artifact has code for each of these sets of absent tensors. Without bindings, they are all
/// the subsets of the optional tensors. With bindings there is one, which is recorded in
/// `signature`.
std::vector<std::vector<uint32_t>> choosePresences(runtime::Signature &signature,
                                                   const runtime::Bindings *bindings) {
  using enum runtime::Presence;
  constexpr size_t maxOptional = 4;
  std::vector<std::vector<uint32_t>> sets{bindings ? absentOf(*bindings) : std::vector<uint32_t>()};
  for (auto [position, argument] : llvm::enumerate(signature.arguments)) {
    if (argument.presence != Optional)
      continue;
    if (bindings) {
      argument.presence = bindings->tensor(position).isAbsent ? Absent : Required;
      continue;
    }
    if (sets.size() == 1 << maxOptional)
      throw runtime::Error(
          RADDLE_COMPILE_ERROR,
          llvm::formatv(
              "{0}: an artifact has code for each choice of optional tensors, so at most "
              "{1} may stay optional; fix the others, as with -D {2}=None or -D {2}=required",
              signature.name, maxOptional, argument.name));
    for (size_t i : llvm::seq(sets.size()))
      sets.emplace_back(std::vector(sets[i])).push_back(position);
  }
  return sets;
}

/// That each dimension rounds up to its power of two.
std::vector<Expr> conditionsOf(const SizeClass &sizes) {
  using enum Expr::Op;
  std::vector<Expr> conditions;
  for (auto [position, bound] : llvm::enumerate(sizes.bounds)) {
    Expr size = Expr::leaf(Dimension, static_cast<int64_t>(position));
    conditions.push_back(Expr::apply(And, {Expr::apply(Less, {Expr::constant(bound / 2), size}),
                                           Expr::apply(LessEqual, {size, Expr::constant(bound)})}));
  }
  return conditions;
}

/// A variant without a formula counts as taking no time, so it wins wherever its conditions hold.
std::vector<Variant> tunedVariants(JitKernel &kernel, Compilation &own, const std::string &target) {
  std::vector<TuningRecord> records = kernel.records();
  // Of two cards' records for the same sizes, the first wins.
  std::ranges::sort(records, {}, [&](const TuningRecord &record) {
    const SizeClass &sizes = record.sizes;
    return std::tuple(!llvm::StringRef(sizes.card).contains(kernel.cardOf(target).name), sizes.card,
                      sizes.bounds, describe(record.winner));
  });
  std::vector<Variant> variants;
  for (const auto &[sizes, winner] : records) {
    auto fits = [](const runtime::Argument &argument, runtime::TensorClass tensor) {
      return tensor.isAbsent == (argument.presence == runtime::Presence::Absent);
    };
    if (sizes.target != target || sizes.bounds.size() != own.signature().dimensions.size() ||
        !std::ranges::equal(own.signature().arguments, sizes.tensors, fits))
      continue;
    VariantKey key{target, sizes.tensors};
    if (Compilation *tuned = buildWinner(own, winner, key)) {
      Variant &variant = variants.emplace_back(tuned->variant(key)->variant);
      variant.forecast.conditions = conditionsOf(sizes);
      llvm::append_range(variant.forecast.conditions,
                         jit::conditionsOf(tuned->signature(), own.signature()));
    }
  }
  return variants;
}

} // namespace

runtime::Artifact buildArtifact(JitKernel &kernel, const runtime::Bindings *bindings,
                                bool withFallback) {
  runtime::Artifact artifact{.signature = kernel.signature, .origin = kernel.origin()};
  artifact.signature.requirements.clear();
  std::vector<runtime::TensorClass> general(kernel.signature.arguments.size());
  for (const std::vector<uint32_t> &absent : choosePresences(artifact.signature, bindings)) {
    Compilation &own = kernel.open().without(absent);
    llvm::append_range(artifact.signature.requirements, own.signature().requirements);
    for (const std::string &target : kernel.targets()) {
      Chooser &chooser = kernel.chooserOf(own, target);
      std::vector<Variant> fast = chooser.portfolio(keyFor(target, bindings), mostVariants);
      llvm::append_range(artifact.variants, fast);
      llvm::append_range(artifact.variants, tunedVariants(kernel, own, target));
      if (withFallback && fast.front().guard != general)
        llvm::append_range(artifact.variants, chooser.portfolio({target, general}, mostFallbacks));
    }
  }
  return artifact;
}

} // namespace raddle::jit
