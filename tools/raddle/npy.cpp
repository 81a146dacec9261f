#include "tools/raddle/npy.h"

#include "runtime/describe.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"

#include <fmt/ranges.h>

#include <bit>
#include <cstring>

namespace raddle::cli {
namespace {

using runtime::ElementType;

constexpr llvm::StringLiteral magic = "\x93NUMPY";
constexpr size_t maxAxes = 64;

std::runtime_error unreadable(const std::string &path, const std::string &why) {
  return std::runtime_error(fmt::format("cannot read '{}': {}", path, why));
}

/// Empty if it passes what memory could hold.
std::optional<size_t> byteSize(llvm::ArrayRef<int64_t> shape, int64_t width) {
  if (llvm::is_contained(shape, 0))
    return 0;
  for (int64_t extent : shape)
    if (llvm::MulOverflow(width, extent, width))
      return std::nullopt;
  return width;
}

class NpyReader {
public:
  NpyReader(llvm::StringRef bytes, std::string path) : path(std::move(path)), data(bytes) {
    if (data.starts_with("PK\3\4"))
      refuse("it is an archive, as numpy.savez and torch.save write; write the one array with "
             "numpy.save");
    if (!data.consume_front(magic))
      refuse("it is not a .npy file; write it with numpy.save");
    int version = static_cast<unsigned char>(take(2)[0]);
    if (version < 1 || version > 3)
      refuse(fmt::format("it has version {} of the format, and only 1 to 3 are known", version));
    using namespace llvm::support::endian;
    parseHeader(take(version == 1 ? read16le(take(2).data()) : read32le(take(4).data())));
    data = take(byteSize(shape, width).value_or(SIZE_MAX));
  }

  Array read(ElementType type) const {
    std::optional<ElementType> format = narrowFormat(type);
    if (isFloat(type))
      refuseLikelyBits(type);
    else if (kind == 'f' || (format && isFloat(*format)))
      refuse(fmt::format("it holds floats, but the argument is {}; save it as integers",
                         nameOf(type)));
    Array array = Array::zeros(type, shape);
    for (size_t i = 0; i < array.size(); ++i) {
      Bits bits = bitsAt(columnMajor ? transposed(i) : i);
      if (isFloat(type))
        jit::storeFloat(type, array.bytes.data(), i,
                        format        ? decode(*format, bits)
                        : kind == 'f' ? toReal(bits)
                                      : static_cast<double>(toInteger(bits)));
      else
        jit::storeInteger(type, array.bytes.data(), i,
                          format ? static_cast<int64_t>(decode(*format, bits))
                                 : narrow(toInteger(bits), type));
    }
    return array;
  }

private:
  using Bits = unsigned __int128;

  [[noreturn]] void refuse(const std::string &why) const { throw unreadable(path, why); }

  llvm::StringRef take(size_t size) {
    if (size > data.size())
      refuse("it is truncated");
    return std::exchange(data, data.drop_front(size)).take_front(size);
  }

  llvm::StringRef field(llvm::StringRef header, const std::string &key, const char *value) const {
    llvm::SmallVector<llvm::StringRef> groups;
    if (!llvm::Regex("['\"]" + key + "['\"] *: *" + value).match(header, &groups))
      refuse("its header has no plain '" + key + "'; save an array of numbers with numpy.save");
    return groups[1];
  }

  void parseHeader(llvm::StringRef header) {
    llvm::StringRef description = field(header, "descr", "['\"]([^'\"]*)['\"]");
    if (!llvm::Regex("^[<>=|]?(b1|[iu][1248]|f[1248]|f16|V[12])$").match(description))
      refuse(fmt::format("its type is '{}'; save it as floats, integers or booleans",
                         description.str()));
    bigEndian = description.starts_with(">");
    description = description.ltrim("<>=|");
    kind = description.front();
    description.drop_front().getAsInteger(10, width);
    columnMajor = field(header, "fortran_order", "(True|False)") == "True";
    for (llvm::StringRef extent : llvm::split(field(header, "shape", "\\(([0-9L, ]*)\\)"), ','))
      if (extent = extent.trim(" L"); !extent.empty())
        if (extent.getAsInteger(10, shape.emplace_back()))
          refuse(fmt::format("its shape has the extent '{}'", extent.str()));
    if (shape.size() > maxAxes)
      refuse(fmt::format("it has {} axes, and NumPy allows {}", shape.size(), maxAxes));
  }

  /// Where a column-major file keeps the element at a row-major position.
  size_t transposed(size_t position) const {
    size_t result = 0;
    for (int64_t extent : llvm::reverse(shape)) {
      result = result * extent + position % extent;
      position /= extent;
    }
    return result;
  }

  Bits bitsAt(size_t position) const {
    std::array<char, sizeof(Bits)> bytes{};
    std::memcpy(bytes.data(), data.data() + position * width, width);
    if (bigEndian)
      std::reverse(bytes.begin(), bytes.begin() + width);
    return std::bit_cast<Bits>(bytes);
  }

  /// The file's type, if it is a float of at most 16 bits or an integer of 4. ml_dtypes saves e5m2
  /// as 'f1', bf16 as 'V2', and all others as 'V1', so that only the argument's type tells which.
  std::optional<ElementType> narrowFormat(ElementType wanted) const {
    if (kind == 'f' && width <= 2)
      return width == 1 ? ElementType::E5M2 : ElementType::F16;
    if (kind != 'V')
      return std::nullopt;
    if (width == 2)
      return ElementType::BF16;
    if (isPacked(wanted) || (isNarrowFloat(wanted) && wanted != ElementType::E5M2))
      return wanted;
    refuse(fmt::format("it holds 1-byte elements of a type that it doesn't name, and that can't "
                       "be the argument's {}; save a.astype(numpy.{})",
                       nameOf(wanted), isFloat(wanted) ? "float32" : "int32"));
  }

  /// NumPy lacks most narrow floats, so they are often saved as integers that hold their bits.
  void refuseLikelyBits(ElementType wanted) const {
    if ((kind == 'i' || kind == 'u') && width <= 2 && width >= byteWidth(wanted))
      refuse(fmt::format(
          "it holds {}int{}, which may be numbers or the bits of floats, and the argument is {}; "
          "for numbers, save a.astype(numpy.float32), and for bits, {}",
          kind == 'u' ? "u" : "", 8 * width, nameOf(wanted), viewAsFloats(wanted)));
  }

  std::string viewAsFloats(ElementType wanted) const {
    switch (wanted) {
    case ElementType::F16:
      return "a.view(numpy.float16)";
    case ElementType::E2M1:
      return "one element to a byte, viewed as ml_dtypes.float4_e2m1fn";
    default:
      return fmt::format("a.view(ml_dtypes.{})", width == 2                    ? "bfloat16"
                                                 : wanted == ElementType::E4M3 ? "float8_e4m3fn"
                                                 : wanted == ElementType::E5M2 ? "float8_e5m2"
                                                                               : "float8_e8m0fnu");
    }
  }

  double decode(ElementType format, Bits bits) const {
    if (bits >> bitWidth(format) != 0)
      refuse(fmt::format("it holds the byte {:#x}, which is no {}; save a.astype(numpy.{})", bits,
                         nameOf(format), isFloat(format) ? "float32" : "int32"));
    return jit::loadElement(format, reinterpret_cast<std::byte *>(&bits), 0);
  }

  double toReal(Bits bits) const {
    switch (width) {
    case 4:
      return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case 8:
      return std::bit_cast<double>(static_cast<uint64_t>(bits));
    default: // NumPy's widest float is the platform's long double.
      return static_cast<double>(std::bit_cast<long double>(bits));
    }
  }

  __int128 toInteger(Bits bits) const {
    if (kind == 'i')
      return llvm::SignExtend64(static_cast<uint64_t>(bits), 8 * width);
    return kind == 'b' ? bits != 0 : static_cast<__int128>(bits);
  }

  int64_t narrow(__int128 value, ElementType type) const {
    if (!holds(type, value))
      refuse(fmt::format("it holds {}, which doesn't fit in {}", value, nameOf(type)));
    return static_cast<int64_t>(value);
  }

  std::string path;
  llvm::StringRef data;
  char kind = 'f';
  int width = 0;
  bool bigEndian = false;
  bool columnMajor = false;
  std::vector<int64_t> shape;
};

} // namespace

Array Array::zeros(ElementType type, std::vector<int64_t> shape) {
  std::optional<size_t> size = byteSize(shape, byteWidth(type));
  if (!size)
    throw std::runtime_error(fmt::format("a tensor of shape {} is too large for memory", shape));
  if (isPacked(type) && *size > 0 && (shape.empty() || shape.back() % 2 != 0))
    throw std::runtime_error(
        fmt::format("{} packs two elements to a byte, so a tensor's last extent must be even, "
                    "unlike that of {}",
                    nameOf(type), shape));
  return {type, std::move(shape), std::vector<std::byte>(isPacked(type) ? *size / 2 : *size)};
}

Array parseNpy(std::string_view bytes, const std::string &path, ElementType type) {
  return NpyReader(bytes, path).read(type);
}

Array readNpy(const std::string &path, ElementType type) {
  // A mapped file would end the process if another one shortened it.
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
                                          /*IsVolatile=*/true);
  if (!file)
    throw unreadable(path, file.getError().message());
  return parseNpy((*file)->getBuffer(), path, type);
}

std::string toNpy(const Array &array) {
  constexpr size_t alignment = 64;
  constexpr size_t prefixSize = magic.size() + 4;
  int64_t width = byteWidth(array.type);
  std::string description = isFloat(array.type)               ? "<f4"
                            : array.type == ElementType::Bool ? "|b1"
                            : !isUnsigned(array.type)         ? fmt::format("<i{}", width)
                            : width == 1                      ? "|u1"
                                                              : "<u4";
  std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", description,
                  fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  header.resize(llvm::alignTo(prefixSize + header.size() + 1, alignment) - prefixSize, ' ');
  header.back() = '\n';

  std::string file = magic.str() + std::string{1, 0, static_cast<char>(header.size() & 0xff),
                                               static_cast<char>(header.size() >> 8)};
  file += header;
  if (!isFloat(array.type) && isPacked(array.type)) {
    for (size_t i = 0; i < array.size(); ++i)
      file += static_cast<char>(static_cast<int8_t>(array.at(i)));
    return file;
  }
  if (!isFloat(array.type))
    return file.append(reinterpret_cast<const char *>(array.bytes.data()), array.bytes.size());
  file.reserve(file.size() + array.size() * sizeof(float));
  for (size_t i = 0; i < array.size(); ++i) {
    auto value = static_cast<float>(array.at(i));
    file.append(reinterpret_cast<const char *>(&value), sizeof value);
  }
  return file;
}

} // namespace raddle::cli
