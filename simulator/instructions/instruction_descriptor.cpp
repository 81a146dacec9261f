#include "simulator/instructions/instruction_descriptor.h"

#include "simulator/instructions/matrix_product.h"

namespace raddle::simulator {
namespace {

using Kind = MmaForm::Kind;

std::optional<Encoding> encodingOf(Kind kind, uint32_t code) {
  if (kind == Kind::I8)
    return code < 2 ? std::optional(Encoding::ofIntegers(code == 1)) : std::nullopt;
  using Choices = std::array<std::optional<Encoding>, 8>;
  static const Choices halves = {{{{f16}}, {{bf16}}}};
  static const Choices singles = {{{}, {}, {{tf32}}}};
  static const Choices bytes = {{{{e4m3}}, {{e5m2}}, {}, {{e2m3, 8}}, {{e3m2, 8}}, {{e2m1, 8}}}};
  static const Choices nibbles = {{{}, {{e2m1}}}};
  return (kind == Kind::F16    ? halves
          : kind == Kind::TF32 ? singles
          : kind < Kind::MxF4  ? bytes
                               : nibbles)[code];
}

} // namespace

InstructionDescriptor::InstructionDescriptor(const Warp &warp, const MmaForm &form, uint32_t bits) {
  auto field = [&](int32_t first, int32_t count = 1) -> uint32_t {
    return bits >> first & lowBits(count);
  };
  auto require = [&](bool holds, const char *complaint) {
    if (!holds)
      warp.fail(Fault::InvalidOperation, "instruction descriptor {:#010x}, for {} x {}, {}", bits,
                rows, columns, complaint);
  };
  rows = field(24, 5) << 4;
  columns = field(17, 6) << 3;
  sign = field(13) == field(14) ? 1 : -1;
  saturates = field(3);
  bool ofIntegers = form.kind == Kind::I8;

  // The sparsity selector of an unscaled MMA counts only with its sparsity bit.
  require(!(bits & (form.scales ? 0x8000004F : 0xE0800044)),
          "sets a bit that is reserved, or for sparse, .ws or K = 96 MMAs");
  require(ofIntegers || !saturates, "saturates floats");
  require(!ofIntegers || !field(13, 2), "negates integers");
  require(rows == 128 * form.groupSize ||
              (rows == 64 * form.groupSize && (!form.scales || form.groupSize == 2)),
          "has an M that its kind and .cta_group lack");

  std::optional<Encoding> ofA = encodingOf(form.kind, field(7, 3));
  std::optional<Encoding> ofB = encodingOf(form.kind, field(10, 3));
  require(ofA && ofB, "names an operand type that its kind lacks");
  a = {*ofA, field(15) != 0, form.scales ? field(29, 2) : 0};
  b = {*ofB, field(16) != 0, form.scales ? field(4, 2) : 0};
  require(form.kind != Kind::F16 || a.encoding.format == b.encoding.format, "mixes f16 and bf16");
  for (const Input &input : {a, b}) {
    int32_t width = input.encoding.bits();
    require(!input.mnMajor || width >= 8, "transposes an operand of less than 8 bits");
    require(!input.mnMajor || width <= 16,
            "transposes tf32, which needs a swizzle of 32-byte atoms that the simulator lacks");
    require(!form.scales || input.scaleByte % form.scales == 0,
            "has a scale ID that isn't a multiple of the scales in a row");
  }
  require(!a.mnMajor || !form.aInTmem, "transposes an A that is in tensor memory");
  int32_t step = (b.mnMajor && b.encoding.slotBits == 8 ? 16 : 8) * form.groupSize;
  require(columns >= step && columns <= maxColumns && columns % step == 0,
          "has an N that its .cta_group and its B lack");

  if (ofIntegers) {
    require(form.groupSize == 2 ? columns % 32 == 0 : integersAllow(columns),
            "has an N that its kind lacks");
    require(field(4, 2) == 2, "names a result type that its operands lack");
    return;
  }
  if (form.scales) {
    scale = field(23) ? ue8m0 : e4m3;
    require(scale == ue8m0 || form.scales == 4, "has UE4M3 scales, which need blocks of 16");
    return;
  }
  result = field(4, 2) ? f32 : f16;
  bool mayBeHalf = form.kind == Kind::F8F6F4 || a.encoding.format == f16;
  require(field(4, 2) == 1 || (field(4, 2) == 0 && mayBeHalf),
          "names a result type that its operands lack");
}

} // namespace raddle::simulator
