#include "compiler/jit/jit_kernel.h"

#include "compiler/target/target.h"
#include "runtime/arguments.h"

namespace raddle::jit {
namespace {

using runtime::Variant;

std::shared_ptr<const Variant> codeOf(const std::shared_ptr<const BuiltVariant> &built) {
  return {built, &built->variant};
}

/// The targets of the cards in this machine, or the default target if there is none.
std::vector<std::string> presentTargets() {
  std::vector<std::string> targets;
  for (int32_t ordinal = 0, count = raddle_gpu_count(); ordinal < count; ++ordinal) {
    raddle_device *card = nullptr;
    if (raddle_device_open(RADDLE_DEVICE_GPU, ordinal, &card) != RADDLE_OK)
      continue;
    std::string target = raddle_device_target(card);
    raddle_device_close(card);
    if (findTarget(target) && !llvm::is_contained(targets, target))
      targets.push_back(target);
  }
  if (targets.empty())
    targets.emplace_back(runtime::defaultTarget);
  return targets;
}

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

} // namespace

VariantKey keyFor(const std::string &target, const runtime::Bindings *bindings) {
  return {target, bindings ? classify(*bindings) : std::vector<runtime::TensorClass>{}};
}

JitKernel::JitKernel(std::unique_ptr<Compilation> compilation, std::vector<std::string> targets)
    : Kernel(compilation->signature()), base(std::move(compilation)),
      chosenTargets(std::move(targets)) {}

const std::vector<std::string> &JitKernel::targets() const {
  // The cards are looked for as late as possible, since a process that has started the driver can't
  // use it after a fork.
  std::call_once(targetsSettled, [&] {
    if (chosenTargets.empty())
      chosenTargets = presentTargets();
  });
  return chosenTargets;
}

void JitKernel::adopt(TuningRecord record) {
  std::unique_lock lock(tunedMutex);
  tuned.emplace_front().record = std::move(record);
  forgetLaunches();
}

runtime::Artifact JitKernel::artifact(const runtime::Bindings *bindings, bool withFallback) {
  runtime::Artifact artifact{.signature = signature, .origin = origin()};
  artifact.signature.requirements.clear();
  std::vector<runtime::TensorClass> general(signature.arguments.size());
  for (const std::vector<uint32_t> &absent : choosePresences(artifact.signature, bindings)) {
    Compilation &own = base->without(absent);
    llvm::append_range(artifact.signature.requirements, own.signature().requirements);
    for (const std::string &target : targets()) {
      artifact.variants.push_back(own.variant(keyFor(target, bindings))->variant);
      if (withFallback && artifact.variants.back().guard != general)
        artifact.variants.push_back(own.variant({target, general})->variant);
    }
  }
  return artifact;
}

std::string JitKernel::origin() const {
  return "Raddle " RADDLE_VERSION " with " + describe(base->recipe().configuration);
}

std::vector<std::shared_ptr<const Variant>> JitKernel::variants() const {
  std::vector<std::shared_ptr<const Variant>> all;
  for (const auto &built : base->variants())
    all.push_back(codeOf(built));
  std::shared_lock lock(tunedMutex);
  for (const Tuned &entry : tuned)
    if (entry.kernel)
      llvm::append_range(all, entry.kernel->variants());
  return all;
}

std::shared_ptr<const Variant> JitKernel::select(const runtime::DeviceInfo &device,
                                                 const runtime::Bindings *bindings) {
  Compilation &own = bindings ? base->forLaunch(*bindings) : *base;
  const Tuned *entry = bindings ? useTuned(device, *bindings) : nullptr;
  return codeOf((entry ? entry->kernel->untuned() : own).variant(keyFor(device.target, bindings)));
}

Configuration JitKernel::tunedConfiguration(const runtime::DeviceInfo &device,
                                            const runtime::Bindings &bindings) {
  const Tuned *entry =
      device.kind == RADDLE_DEVICE_INTERPRETER ? nullptr : useTuned(targeted(device), bindings);
  return entry ? entry->record.winner : Configuration{};
}

const JitKernel::Tuned *JitKernel::useTuned(const runtime::DeviceInfo &device,
                                            const runtime::Bindings &bindings) {
  Tuned *entry = findTuned(device, bindings);
  if (!entry)
    return nullptr;
  std::call_once(entry->attempted, [&] { build(*entry, bindings); });
  return entry->kernel ? entry : nullptr;
}

JitKernel::Tuned *JitKernel::findTuned(const runtime::DeviceInfo &device,
                                       const runtime::Bindings &bindings) {
  std::shared_lock lock(tunedMutex);
  if (tuned.empty())
    return nullptr;
  SizeClass sizes = SizeClass::of(device, bindings);
  auto entry = llvm::find_if(tuned, [&](const Tuned &each) { return each.record.sizes == sizes; });
  return entry == tuned.end() ? nullptr : &*entry;
}

void JitKernel::build(Tuned &entry, const runtime::Bindings &bindings) {
  if (entry.record.winner == Configuration{})
    return;
  std::unique_ptr<JitKernel> kernel;
  try {
    kernel = reconfigure(*this, entry.record.winner);
    kernel->untuned().variant(keyFor(entry.record.sizes.target, &bindings));
  } catch (const runtime::Error &) {
    return; // A record from another release may name a choice that this one refuses.
  }
  std::unique_lock lock(tunedMutex);
  entry.kernel = std::move(kernel);
}

std::vector<runtime::DeviceInfo> JitKernel::distinctDevices() const {
  std::vector<runtime::DeviceInfo> devices = Kernel::distinctDevices();
  std::shared_lock lock(tunedMutex);
  for (const Tuned &entry : tuned) {
    const SizeClass &sizes = entry.record.sizes;
    if (hasTarget(sizes.target) &&
        llvm::none_of(devices, [&](const auto &device) { return device.name == sizes.card; }))
      devices.push_back({.name = sizes.card, .target = sizes.target});
  }
  return devices;
}

void JitKernel::interpret(const runtime::Bindings &bindings, const raddle_launch_options &options) {
  base->interpret(bindings, options);
}

std::unique_ptr<JitKernel> reconfigure(const JitKernel &like, const Configuration &configuration) {
  auto compilation = std::make_unique<Compilation>(like.untuned().recipe().with(configuration));
  if (compilation->signature() != like.signature)
    throw runtime::Error(RADDLE_COMPILE_ERROR, "changes the kernel's arguments or requirements");
  return std::make_unique<JitKernel>(std::move(compilation), like.targets());
}

} // namespace raddle::jit
