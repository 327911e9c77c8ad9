// Arithmetic on one value for each of 16 rows at once.
//
// A row's matrices are tiny (5 × 5 attention weights, heads of width 4), so vectorising within a
// row wastes most of a register. With a row in each lane, code reads as if for a single row and
// fills the registers whatever the model's sizes.
#pragma once
#include <stdint.h>

#define INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

using Index = int64_t;

constexpr int LANES = 16;
#if defined(__AVX512F__)
constexpr int WIDTH = 16;
#elif defined(__AVX__)
constexpr int WIDTH = 8;
#else
constexpr int WIDTH = 4;
#endif
constexpr int PARTS = LANES / WIDTH;

typedef float Vector __attribute__((vector_size(4 * WIDTH), aligned(4)));
typedef uint32_t Bits __attribute__((vector_size(4 * WIDTH), aligned(4)));

#define EACH_PART UNROLLED for (int p = 0; p < PARTS; p++)

// Compilers keep an array of native vectors in registers, but not one oversized vector.
struct Lanes {
  Vector part[PARTS];

  Lanes() = default;
  INLINE Lanes(float x) { EACH_PART part[p] = x - Vector{}; }
  INLINE Lanes(const Lanes& x) { EACH_PART part[p] = x.part[p]; }
  INLINE void operator=(const Lanes& x) { EACH_PART part[p] = x.part[p]; }
};

#define LANEWISE(signature, expression)   \
  INLINE Lanes signature {                \
    Lanes result;                         \
    EACH_PART result.part[p] = expression; \
    return result;                        \
  }

LANEWISE(operator+(const Lanes& a, const Lanes& b), a.part[p] + b.part[p])
LANEWISE(operator-(const Lanes& a, const Lanes& b), a.part[p] - b.part[p])
LANEWISE(operator*(const Lanes& a, const Lanes& b), a.part[p] * b.part[p])
LANEWISE(operator/(const Lanes& a, const Lanes& b), a.part[p] / b.part[p])
// A NaN in `a` stays a NaN.
LANEWISE(maximum(const Lanes& a, const Lanes& b), a.part[p] < b.part[p] ? b.part[p] : a.part[p])
LANEWISE(where_positive(const Lanes& a, const Lanes& b), a.part[p] > 0 ? b.part[p] : Vector{})

INLINE void operator+=(Lanes& a, const Lanes& b) { a = a + b; }

// Left alone, GCC loads a value again for every multiplication that uses it.
INLINE Lanes in_registers(Lanes x) {
#ifdef __AVX__
  EACH_PART asm("" : "+v"(x.part[p]));
#endif
  return x;
}

INLINE Index minimum(Index a, Index b) { return a < b ? a : b; }
INLINE Index ceil_divide(Index a, Index b) { return (a + b - 1) / b; }

INLINE void fill(Lanes* x, Index count, const Lanes& value) {
  for (Index i = 0; i < count; i++) x[i] = value;
}

INLINE void copy(const Lanes* from, Index count, Lanes* to) {
  for (Index i = 0; i < count; i++) to[i] = from[i];
}

// y += factor * x
INLINE void add_scaled(Lanes factor, const Lanes* x, Index count, Lanes* y) {
  for (Index i = 0; i < count; i++) y[i] += factor * x[i];
}

INLINE Lanes sum(const Lanes* x, Index count) {
  Lanes total = 0;
  for (Index i = 0; i < count; i++) total += x[i];
  return total;
}

INLINE float sum_of_lanes(const Lanes& x) {
  float total = 0;
  EACH_PART UNROLLED for (int i = 0; i < WIDTH; i++) total += x.part[p][i];
  return total;
}

INLINE Lanes dot(const Lanes* a, const Lanes* b, Index count) {
  Lanes total = 0;
  for (Index i = 0; i < count; i++) total += a[i] * b[i];
  return total;
}

// e^x for x ≤ 89, to float precision: x = k ln 2 + r, and e^r by its series. It stops at e^-60,
// which is nothing beside a softmax's largest term of 1, so that no product becomes subnormal.
INLINE Lanes bounded_exponential(Lanes x) {
  constexpr float ROUNDER = 12582912;  // 1.5 × 2^23: adding it leaves k in the lowest bits
  x = maximum(x, -60);
  Lanes shifted = x * 1.44269504f + ROUNDER, k = shifted - ROUNDER;
  Lanes r = x - k * 0.693359375f + k * 2.12194440e-4f;
  Lanes series = ((r * (1.f / 720) + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6;
  series = ((series * r + 0.5f) * r + 1) * r + 1;
  Lanes power;
  EACH_PART power.part[p] = (Vector)(((Bits)shifted.part[p] + 127) << 23);
  return series * power;
}

// From e^88.4 on, it is infinite.
INLINE Lanes exponential(Lanes x) { return bounded_exponential(0 - maximum(0 - x, -89)); }

// Computes the same factors as `Mask` in layers/dropout.py.
struct Mask {
  uint32_t first_key, second_key, threshold;
  float scale;

  INLINE Bits hash(Bits bits) const {
    bits += first_key;
    bits = (bits ^ bits >> 16) * 0x21F0AAADu;
    bits = ((bits ^ bits >> 15) + second_key) * 0x735A2D97u;
    return (bits ^ bits >> 15) * 0x9E3779B1u;
  }

  // The factors at `position` and at every `stride` after it.
  INLINE Lanes factors(uint32_t position, uint32_t stride) const {
    static const uint32_t LANE[LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    Lanes result;
    EACH_PART {
      Bits positions = *(const Bits*)(LANE + p * WIDTH) * stride + position;
      result.part[p] = hash(positions) >= threshold ? scale - Vector{} : Vector{};
    }
    return result;
  }
};
