#include "compiler/jit/tuning_records.h"

#include "compiler/gradient/gradient.h"
#include "compiler/jit/cache_folder.h"
#include "runtime/arguments.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"

#include <bit>

namespace json = llvm::json;

// JSON finds these by their argument's namespace.
namespace raddle::runtime {

static json::Value toJSON(TensorClass tensor) {
  json::Object object{{"unit_axis", tensor.unitAxis},
                      {"alignment", static_cast<int>(tensor.alignment)}};
  if (tensor.isAbsent) // Only then, since a record's file is named after this text.
    object["absent"] = true;
  return object;
}

static bool fromJSON(const json::Value &value, TensorClass &tensor, json::Path path) {
  json::ObjectMapper object(value, path);
  int alignment = 0;
  bool valid = object && object.map("unit_axis", tensor.unitAxis) &&
               object.map("alignment", alignment) && object.mapOptional("absent", tensor.isAbsent);
  tensor.alignment = static_cast<Alignment>(alignment);
  return valid;
}

} // namespace raddle::runtime

namespace raddle::jit {
namespace {

constexpr int recordFormat = 1;

json::Object toObject(const SizeClass &sizes) {
  return json::Object{{"format", recordFormat},
                      {"card", sizes.card},
                      {"target", sizes.target},
                      {"bounds", sizes.bounds},
                      {"tensors", sizes.tensors}};
}

json::Object toObject(const Settings &settings) {
  json::Object object;
  for (const auto &[name, value] : settings)
    object[name] = value;
  return object;
}

std::string print(json::Object object) {
  return llvm::formatv("{0:2}\n", json::Value(std::move(object)));
}

std::optional<TuningRecord> readRecord(const std::string &file) {
  std::optional<json::Value> value =
      expectedToOptional(json::parse(readIfPresent(file).value_or("")));
  if (!value)
    return std::nullopt;
  json::Path::Root root;
  json::ObjectMapper object(*value, root);
  TuningRecord record;
  int format = 0;
  if (object && object.map("format", format) && format == recordFormat &&
      object.map("card", record.sizes.card) && object.map("target", record.sizes.target) &&
      object.map("bounds", record.sizes.bounds) && object.map("tensors", record.sizes.tensors) &&
      object.map("parameters", record.winner.parameters) &&
      object.map("schedule", record.winner.schedule))
    return record;
  return std::nullopt;
}

} // namespace

SizeClass SizeClass::of(const runtime::DeviceInfo &device, const runtime::Bindings &bindings) {
  SizeClass sizes{device.name, device.target, bindings.dimensions, classify(bindings)};
  // Each launch still gets code for its own words.
  for (runtime::TensorClass &tensor : sizes.tensors)
    tensor.wordBytes = 0;
  for (int64_t &bound : sizes.bounds)
    bound = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(bound)));
  return sizes;
}

TuningStore::TuningStore(const Compilation &compilation) {
  const Recipe &recipe = compilation.recipe();
  std::vector<std::string> parts{compilation.signature().name, recipe.source.text};
  for (const frontend::Source &import : compilation.imports())
    parts.push_back(import.text);
  // A parameter without a list is never tuned, so naming its default is as good as leaving it out.
  for (const frontend::Parameter &parameter : compilation.parameters())
    if (parameter.candidates.empty() || recipe.configuration.parameters.contains(parameter.name))
      parts.push_back("-D " + parameter.name + "=" + parameter.value);
  for (const auto &[name, value] : recipe.configuration.parameters)
    if (llvm::StringRef(name).contains('@') || gradient::isSetting(name))
      parts.push_back("-D " + name + "=" + value);
  llvm::append_range(parts, flagsOf({.schedule = recipe.configuration.schedule}));
  if (std::string root = cacheFolder("tuning"); !root.empty())
    folder = root + "/" + digest(parts);
}

std::vector<TuningRecord> TuningStore::load() const {
  std::vector<TuningRecord> records;
  std::error_code error;
  for (llvm::sys::fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error))
    if (entry->path().ends_with(".json"))
      if (std::optional<TuningRecord> record = readRecord(entry->path()))
        records.push_back(std::move(*record));
  return records;
}

void TuningStore::save(const TuningRecord &record) const {
  json::Object object = toObject(record.sizes);
  object["parameters"] = toObject(record.winner.parameters);
  object["schedule"] = toObject(record.winner.schedule);
  std::string file = folder + "/" + digest({print(toObject(record.sizes))}) + ".json";
  if (std::error_code error = folder.empty()
                                  ? std::make_error_code(std::errc::no_such_file_or_directory)
                                  : publish(file, print(std::move(object))))
    throw runtime::Error(RADDLE_IO_ERROR, "cannot keep the tuning record in '" + folder +
                                              "': " + error.message() +
                                              "; set RADDLE_CACHE_DIR to a writable folder");
}

} // namespace raddle::jit
