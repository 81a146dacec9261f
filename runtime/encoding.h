// The binary form of signatures and launch plans, in artifacts and in the JIT's cache.
//
// Numbers are little-endian. A string, a list and a record each start with a 32-bit length, and an
// alternative with an 8-bit index. A record leaves out its last fields where their bytes are all
// zero. So a new field goes last, and its zero must mean the old behaviour. Then old data reads as
// before, and an old reader refuses only data that uses the new field.
#pragma once

#include "runtime/error.h"
#include "runtime/plan.h"
#include "runtime/signature.h"

#include <array>
#include <bit>
#include <cstring>
#include <string_view>

namespace raddle::runtime {

static_assert(std::endian::native == std::endian::little);

// Each record lists its fields once, for the Encoder and the Decoder alike. Only ever append.
void fields(auto &io, Expr &x) { io(x.op, x.integer, x.axis, x.real, x.operands); }
void fields(auto &io, Argument &x) {
  io(x.name, x.type, x.isTensor, x.access, x.shape, x.shapeText, x.presence);
}
void fields(auto &io, Requirement &x) { io(x.condition, x.text, x.location, x.absent); }
void fields(auto &io, Signature &x) { io(x.name, x.dimensions, x.arguments, x.requirements); }
void fields(auto &io, TensorClass &x) { io(x.unitAxis, x.alignment, x.isAbsent, x.wordBytes); }
void fields(auto &io, PointerParameter &x) { io(x.argument); }
void fields(auto &io, ValueParameter &x) { io(x.value, x.bytes); }
void fields(auto &io, TensorMapParameter &x) {
  io(x.argument, x.axes, x.box, x.swizzleBytes, x.remainderAxis);
}
void fields(auto &, WorkspaceParameter &) {}
void fields(auto &io, ClearStep &x) { io(x.bytes); }
void fields(auto &io, LaunchStep &x) {
  io(x.entry, x.ctas, x.threads, x.clusterSize, x.sharedBytes, x.parameters, x.awaitsPredecessor);
}
void fields(auto &io, ScratchTensor &x) {
  io(x.type, x.offset, x.extents, x.strides, x.axesAfterUnit);
}
void fields(auto &io, Forecast &x) { io(x.conditions, x.cycles); }
void fields(auto &io, Variant &x) {
  io(x.target, x.guard, x.ptx, x.cubin, x.workspaceBytes, x.steps, x.requiresWorkspace, x.scratch,
     x.terms, x.forecast, x.settings);
}

class Encoder {
public:
  template <typename T>
  static std::string encode(T value) {
    Encoder encoder;
    encoder.put(value);
    return std::move(encoder.bytes);
  }

  /// Writes a record's fields.
  void operator()(auto &...values) {
    size_t kept = bytes.size();
    auto field = [&](auto &value) {
      size_t start = bytes.size();
      put(value);
      if (bytes.find_first_not_of('\0', start) != std::string::npos)
        kept = bytes.size();
    };
    (field(values), ...);
    bytes.resize(kept);
  }

private:
  void putNumber(auto number) {
    bytes.append(reinterpret_cast<const char *>(&number), sizeof number);
  }

  template <typename T>
  void put(T &value) {
    if constexpr (std::is_scalar_v<T>) {
      putNumber(value);
    } else {
      uint32_t length = 0;
      putNumber(length);
      size_t start = bytes.size();
      fields(*this, value);
      length = bytes.size() - start;
      std::memcpy(&bytes[start - sizeof length], &length, sizeof length);
    }
  }
  void put(std::string &text) {
    putNumber(static_cast<uint32_t>(text.size()));
    bytes += text;
  }
  template <typename T>
  void put(std::vector<T> &list) {
    putNumber(static_cast<uint32_t>(list.size()));
    for (T &element : list)
      put(element);
  }
  template <typename... Ts>
  void put(std::variant<Ts...> &choice) {
    putNumber(static_cast<uint8_t>(choice.index()));
    std::visit([&](auto &alternative) { put(alternative); }, choice);
  }

  std::string bytes;
};

/// Bytes that it can't read are an Error with RADDLE_BAD_ARTIFACT.
class Decoder {
public:
  explicit Decoder(std::string_view bytes, int nesting = 0) : rest(bytes), nesting(nesting) {}

  template <typename T>
  T next() {
    T value;
    get(value);
    return value;
  }
  std::string_view take(size_t size);
  bool atEnd() const { return rest.empty(); }

  /// Reads a record's fields.
  void operator()(auto &...values) { (field(values), ...); }

private:
  [[noreturn]] static void refuseNewer();
  Decoder takeRecord();

  void field(auto &value) {
    static constexpr std::array<char, sizeof(uint64_t)> zeros{};
    if (atEnd())
      Decoder({zeros.data(), zeros.size()}).get(value);
    else
      get(value);
  }

  template <typename T>
  void get(T &value) {
    if constexpr (std::is_scalar_v<T>) {
      take(sizeof value).copy(reinterpret_cast<char *>(&value), sizeof value);
    } else {
      Decoder record = takeRecord();
      fields(record, value);
      if (!record.atEnd())
        refuseNewer();
    }
  }
  void get(bool &flag) { flag = next<uint8_t>() != 0; }
  void get(std::string &text) { text = take(next<uint32_t>()); }
  template <typename T>
  void get(std::vector<T> &list) {
    // It grows one element at a time, so that a corrupt length can't allocate much.
    for (auto left = next<uint32_t>(); left > 0; --left)
      get(list.emplace_back());
  }
  template <typename... Ts>
  void get(std::variant<Ts...> &choice) {
    auto index = next<uint8_t>();
    if (index >= sizeof...(Ts))
      refuseNewer();
    choice = std::array<std::variant<Ts...>, sizeof...(Ts)>{Ts{}...}[index];
    std::visit([&](auto &alternative) { get(alternative); }, choice);
  }

  std::string_view rest;
  int nesting;
};

/// The body, after its length and its FNV-1a hash in 64 bits each.
std::string seal(std::string_view body);

/// The body of what `seal` made, if that is whole and unaltered.
std::string_view unseal(std::string_view bytes);

} // namespace raddle::runtime
