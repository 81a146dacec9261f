#include "compiler/api/jit_kernel.h"

#include "compiler/jit/compiler_thread.h"
#include "compiler/search/workload.h"
#include "compiler/target/target.h"
#include "runtime/arguments.h"
#include "runtime/c_boundary.h"

namespace raddle::jit {
namespace {

using runtime::Bindings;
using runtime::DeviceInfo;
using runtime::Variant;

std::shared_ptr<const Variant> codeOf(const std::shared_ptr<const BuiltVariant> &built) {
  return {built, &built->variant};
}

/// Those of this machine that have a target.
std::vector<DeviceInfo> presentCards() {
  std::vector<DeviceInfo> cards;
  for (int32_t ordinal = 0, count = raddle_gpu_count(); ordinal < count; ++ordinal) {
    raddle_device *card = nullptr;
    if (raddle_device_open(RADDLE_DEVICE_GPU, ordinal, &card) != RADDLE_OK)
      continue;
    if (findTarget(card->device->info.target))
      cards.push_back(card->device->info);
    raddle_device_close(card);
  }
  return cards;
}

} // namespace

VariantKey keyFor(const std::string &target, const Bindings *bindings) {
  return {target, bindings ? classify(*bindings) : std::vector<runtime::TensorClass>{}};
}

Compilation *buildWinner(Compilation &untuned, const Configuration &winner, const VariantKey &key) {
  try {
    Compilation &tuned = untuned.with(winner);
    if (tuned.isOpen() || tuned.signature().arguments != untuned.signature().arguments)
      return nullptr;
    tuned.variant(key);
    return &tuned;
  } catch (const runtime::Error &) {
    return nullptr;
  }
}

JitKernel::JitKernel(std::unique_ptr<Compilation> compilation, std::vector<std::string> targets,
                     SizeRanges expected)
    : Kernel(compilation->signature()), base(std::move(compilation)), expected(std::move(expected)),
      chosenTargets(std::move(targets)) {}

const std::vector<std::string> &JitKernel::targets() const {
  // The cards are looked for as late as possible, since a process that has started the driver can't
  // use it after a fork.
  std::call_once(targetsSettled, [&] {
    if (chosenTargets.empty())
      cards = presentCards();
    for (const DeviceInfo &card : cards)
      if (!llvm::is_contained(chosenTargets, card.target))
        chosenTargets.push_back(card.target);
    if (chosenTargets.empty())
      chosenTargets.emplace_back(runtime::defaultTarget);
  });
  return chosenTargets;
}

Card JitKernel::cardOf(const std::string &target) const {
  targets();
  auto present = std::ranges::find(cards, target, &DeviceInfo::target);
  return jit::cardOf(present == cards.end() ? DeviceInfo{.target = target} : *present);
}

Chooser &JitKernel::chooserOf(Compilation &own, const std::string &target) {
  std::pair<const Compilation *, std::string> name(&own, target);
  if (std::shared_lock lock(choosersMutex); choosers.contains(name))
    return choosers.at(name);
  Card card = cardOf(target);
  std::unique_lock lock(choosersMutex);
  return choosers.try_emplace(name, own, card, expected).first->second;
}

Compilation &JitKernel::untuned(const std::string &target, const Bindings *bindings) {
  return chooserOf(bindings ? base->forLaunch(*bindings) : *base, target)
      .choose(keyFor(target, bindings), bindings);
}

Compilation &JitKernel::interpreted(const Bindings &bindings) {
  Compilation &own = base->forLaunch(bindings);
  // Any value of a tile's size serves, unless a requirement may depend on it.
  if (llvm::none_of(own.parameters(), [](auto &each) { return each.isAuto() && each.isShared; }))
    return own;
  Chooser chooser(own, cardFor(runtime::defaultTarget), {});
  Compilation &chosen = chooser.predict({runtime::defaultTarget}, &bindings);
  checkRequirements(chosen.signature(), bindings);
  return chosen;
}

void JitKernel::adopt(TuningRecord record) {
  std::unique_lock lock(tunedMutex);
  kept.emplace_front().record = std::move(record);
  forgetLaunches();
}

std::vector<TuningRecord> JitKernel::records() const {
  std::shared_lock lock(tunedMutex);
  std::vector<TuningRecord> latest;
  for (const Tuned &entry : kept)
    if (std::ranges::find(latest, entry.record.sizes, &TuningRecord::sizes) == latest.end())
      latest.push_back(entry.record);
  std::erase_if(latest, [](const TuningRecord &each) { return each.winner == Configuration{}; });
  return latest;
}

void JitKernel::warm(const std::shared_ptr<runtime::Device> &device, const Bindings &example,
                     const SizeRanges &ranges) {
  if (device->info.kind == RADDLE_DEVICE_INTERPRETER)
    return;
  DeviceInfo info = targeted(device->info);
  Compilation &own = base->forLaunch(example);
  Chooser &chooser = chooserOf(own, info.target);

  // One launch stands for all that are predicted to run the same code. Where ptxas refutes a
  // prediction, the next round has others.
  std::vector<std::pair<const void *, VariantKey>> known;
  for (size_t before = SIZE_MAX; std::exchange(before, known.size()) != known.size();) {
    std::vector<Bindings> launches;
    forEachSize(ranges, [&](llvm::ArrayRef<int64_t> sizes) {
      Bindings launch = resized(signature, example, sizes);
      if (!meetsRequirements(own.signature(), launch))
        return;
      VariantKey key = keyFor(info.target, &launch);
      for (const void *code : std::initializer_list<const void *>{findTuned(info, launch),
                                                                  &chooser.predict(key, &launch)})
        if (code && !llvm::is_contained(known, std::pair(code, key))) {
          known.emplace_back(code, key);
          launches.push_back(launch);
        }
    });
    std::vector<std::shared_ptr<const Variant>> built(launches.size());
    forEachInParallel(launches.size(), [&](size_t position) {
      try {
        built[position] = select(info, &launches[position]);
      } catch (const runtime::Error &error) { // No tiles meet the requirements at these sizes.
        if (error.status != RADDLE_INVALID_ARGUMENT)
          throw;
      }
    });
    // The caller's thread has the context that its launches will run in.
    for (const auto &variant : llvm::make_filter_range(built, std::identity()))
      load(device, variant);
  }
}

std::string JitKernel::origin() const {
  return "Raddle " RADDLE_VERSION " with " + describe(base->recipe().configuration);
}

std::vector<std::shared_ptr<const Variant>> JitKernel::variants() const {
  std::vector<std::shared_ptr<const Variant>> all;
  for (const auto &built : base->variants())
    all.push_back(codeOf(built));
  return all;
}

std::shared_ptr<const Variant> JitKernel::select(const DeviceInfo &device,
                                                 const Bindings *bindings) {
  Compilation *winner = bindings ? tuned(device, *bindings) : nullptr;
  Compilation &own = winner ? *winner : untuned(device.target, bindings);
  return codeOf(own.variant(keyFor(device.target, bindings)));
}

Compilation *JitKernel::tuned(const DeviceInfo &device, const Bindings &bindings) {
  Tuned *entry = findTuned(device, bindings);
  if (!entry || entry->record.winner == Configuration{})
    return nullptr;
  std::call_once(entry->attempted, [&] {
    entry->compilation = buildWinner(base->forLaunch(bindings), entry->record.winner,
                                     keyFor(device.target, &bindings));
  });
  return entry->compilation && meetsRequirements(entry->compilation->signature(), bindings)
             ? entry->compilation
             : nullptr;
}

JitKernel::Tuned *JitKernel::findTuned(const DeviceInfo &device, const Bindings &bindings) {
  std::shared_lock lock(tunedMutex);
  if (kept.empty())
    return nullptr;
  SizeClass sizes = SizeClass::of(device, bindings);
  auto entry = llvm::find_if(kept, [&](const Tuned &each) { return each.record.sizes == sizes; });
  return entry == kept.end() ? nullptr : &*entry;
}

std::vector<DeviceInfo> JitKernel::distinctDevices() const {
  std::vector<DeviceInfo> devices = Kernel::distinctDevices();
  std::shared_lock lock(tunedMutex);
  for (const Tuned &entry : kept) {
    const SizeClass &sizes = entry.record.sizes;
    if (hasTarget(sizes.target) &&
        llvm::none_of(devices, [&](const auto &device) { return device.name == sizes.card; }))
      devices.push_back({.name = sizes.card, .target = sizes.target});
  }
  return devices;
}

void JitKernel::interpret(const Bindings &bindings, const raddle_launch_options &options) {
  interpreted(bindings).interpret(bindings, options);
}

} // namespace raddle::jit
