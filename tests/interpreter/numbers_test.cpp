// Bits, integer types, roundings and random numbers, by the definitions of the manual.
#include "tests/interpreter/fixture.h"

namespace raddle::interpreter {
namespace {

TEST_F(Interpreter, BitOperatorsBindAsInPython) {
  expectScalar("0xF0 * one & 0x3C | 1 ^ 3", 0x32);
  expectScalar("one << 2 + 1", 8);
  expectScalar("6 * one & 3 == 2", 1);
  expectScalar("~(5 * one) + (-3 * one & 0xFF)", -6 + 253);
  expectScalar("0xFFFFFFFFFFFFFFFF * one + 0x1e-1", 28);
  expectScalar("~u8(0b101 * one)", 250);
  expectScalar("(one > 0) ^ (one > 1) & ~(one > 2)", 1);
}

TEST_F(Interpreter, ALargeOrNegativeCountShiftsEveryBitOut) {
  expectScalar("-7 >> one", -4);
  expectScalar("1 << 63 * one", -0x1p63);
  for (std::string count : {"64 * one", "-one", "4294967297 * one"}) {
    expectScalar("5 << " + count, 0);
    expectScalar("5 >> " + count, 0);
    expectScalar("-5 >> " + count, -1);
  }
}

TEST_F(Interpreter, U32WrapsUnlessItMeetsASignedType) {
  expectScalar("u32(-one) == 0xFFFFFFFF", 1);
  expectScalar("u32(4294967301 * one)", 5);
  expectScalar("u32(-one) + 3", 2);
  expectScalar("u32(-one) + u8(3)", 2);
  expectScalar("u32(-one) + one", 0x1p32);
  expectScalar("u32(one) - 2 > 0", 1);
  expectScalar("u32(3) << 31 * one", 0x1p31);
  expectScalar("~u32(one) >> 28", 15);
  expectScalar("u32(-unit)", 0);
  expectScalar("u32(1e20 * unit) == 0xFFFFFFFF", 1);
}

TEST_F(Interpreter, FourBitIntegersSaturate) {
  expectTile("i4(t * 4 - 13)", {-8, -5, -1, 3, 7, 7});
  expectTile("u4(i64(t) * 4 - 5)", {0, 3, 7, 11, 15, 15});
}

TEST_F(Interpreter, ABitcastPutsLowBitsFirst) {
  expectScalar("bitcast<u32>(-unit) == 0xBF800000", 1);
  expectScalar("bitcast<f32>(i32(0x40400000 * one))", 3);
  expectScalar("bitcast<i8>(u8(200 * one))", -56);
  expectTile("bitcast<u4>(full<u32>(1, u32(0xF6543210 * one)))", {0, 1, 2, 3, 4, 5, 6, 15});
  expectTile("bitcast<i4>(full<u8>(1, u8(0x9F * one)))", {-1, -7});
  expectTile("bitcast<u8>(u4(t.T))", {0x41, 0x52, 0x63});
  expectTile("bitcast<bf16>(t[0:1, 0:2])", {0, 1, 0, 2});
}

TEST_F(Interpreter, IntegerProductsAreExact) {
  expectTile("dot(i8(-t), u4(t).T)", {-14, -32, -32, -77});
  // 301 · 255² is odd and above 2²⁴, so f32 would round it.
  expectTile("dot(full<u8>(1, 301, u8(255 * one)), full<u8>(301, 1, 255)) - 19572520", {5});
}

TEST_F(Interpreter, RoundsAndRaises) {
  expectTile("floor(t / 2 - 2)", {-2, -1, -1, 0, 0, 1});
  expectTile("ceil(t / 2 - 2)", {-1, -1, 0, 0, 1, 1});
  expectTile("round(t - 3.5)", {-2, -2, 0, 0, 2, 2});
  expectScalar("pow(-3 * one, 3) + pow(one - 1, 0)", -26);
  expectScalar("pow(-2 * unit, -3 * unit)", -0.125);
  expectScalar("pow(-2 * unit, 0.5)", NAN);
  expectScalar("log1p(1e-20 * unit)", 1e-20F);
  expectScalar("expm1(1e-20 * unit)", 1e-20F);
}

// The first is Random123's known answer for a key and a counter of zeros.
TEST_F(Interpreter, RandomIsPhilox) {
  expectScalar("random(one - 1, 0) * 0x1000000 == 0x6627E8", 1);
  expectScalar("random(0x299F31D0A4093822 * one, 0x85A308D3243F6A88) * 0x1000000 == 0xE69C9C", 1);
}

} // namespace
} // namespace raddle::interpreter
