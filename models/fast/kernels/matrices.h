// Transposition, and linear layers over lanes.
#pragma once
#include "lanes.h"

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Bits{__VA_ARGS__})
#endif

// Interleave the first or the second halves of two vectors; with AVX, of each 128 bits of them.
#if defined(__AVX512F__)
#define LOW(a, b) SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23)
#define HIGH(a, b) SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31)
constexpr int INTERLEAVED = 16;
#elif defined(__AVX__)
#define LOW(a, b) SHUFFLE(a, b, 0, 8, 1, 9, 4, 12, 5, 13)
#define HIGH(a, b) SHUFFLE(a, b, 2, 10, 3, 11, 6, 14, 7, 15)
constexpr int INTERLEAVED = 4;
#else
#define LOW(a, b) SHUFFLE(a, b, 0, 4, 1, 5)
#define HIGH(a, b) SHUFFLE(a, b, 2, 6, 3, 7)
constexpr int INTERLEAVED = 4;
#endif

// Transposes WIDTH × WIDTH floats: log2(n) perfect shuffles transpose n vectors of n.
INLINE void transpose_block(const float* from, Index from_stride, float* to, Index to_stride) {
  constexpr int HALF = INTERLEAVED / 2;
  Vector v[WIDTH], shuffled[WIDTH];
  UNROLLED for (int i = 0; i < WIDTH; i++) v[i] = *(const Vector*)(from + i * from_stride);
  UNROLLED for (int span = 1; span < INTERLEAVED; span *= 2) {
    UNROLLED for (int i = 0; i < WIDTH; i += 2) {
      int first = i / INTERLEAVED * INTERLEAVED + i % INTERLEAVED / 2;
      shuffled[i] = LOW(v[first], v[first + HALF]);
      shuffled[i + 1] = HIGH(v[first], v[first + HALF]);
    }
    UNROLLED for (int i = 0; i < WIDTH; i++) v[i] = shuffled[i];
  }
#if defined(__AVX__) && !defined(__AVX512F__)
  UNROLLED for (int i = 0; i < 4; i++) {
    Vector a = v[i], b = v[i + 4];
    v[i] = SHUFFLE(a, b, 0, 1, 2, 3, 8, 9, 10, 11);
    v[i + 4] = SHUFFLE(a, b, 4, 5, 6, 7, 12, 13, 14, 15);
  }
#endif
  UNROLLED for (int i = 0; i < WIDTH; i++) *(Vector*)(to + i * to_stride) = v[i];
}

// to[column][row] = from[row][column]
static void transpose(const float* from, Index from_stride, Index rows, Index columns, float* to,
                      Index to_stride) {
  if (rows < WIDTH || columns < WIDTH) {
    for (Index r = 0; r < rows; r++)
      for (Index c = 0; c < columns; c++) to[c * to_stride + r] = from[r * from_stride + c];
    return;
  }
  // The last block of a row or a column overlaps the one before it if need be.
  for (Index row = 0; row < rows; row += WIDTH)
    for (Index column = 0; column < columns; column += WIDTH) {
      Index r = minimum(row, rows - WIDTH), c = minimum(column, columns - WIDTH);
      transpose_block(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
    }
}

// What the next tile will need from main memory. Products fetch it while they compute.
struct Upcoming {
  const Lanes *next, *end;

  INLINE void fetch_one() {
    if (next < end) __builtin_prefetch(next++, 0, 2);
  }

  // Small layers' products end before all is fetched, so attention fetches too.
  INLINE void fetch(int lines) {
    UNROLLED for (int i = 0; i < lines; i++) fetch_one();
  }
};

static thread_local Upcoming upcoming;

// c[m][n] = start[m][n] + the sum over groups g and steps k of a[g][m][k] × b[n][g][k].
struct Product {
  Index groups, depth;
  Index a_group, a_row, a_step, b_column, c_row, c_column;  // strides
  bool accumulate;  // whether to start from c, rather than the bias or 0

  __attribute__((noinline)) void operator()(Index rows, Index columns, const float* a,
                                            const Lanes* b, const float* bias, Lanes* c) const {
    const Product local = *this;  // so that stores to c cannot be taken to change the strides
    Upcoming ahead = upcoming;
    while (columns) {
      // Only AVX-512 has the registers for more than one column of sums.
      Index taken = PARTS > 1 ? 1 : columns == 5 ? 5 : columns >= 4 ? 4 : columns >= 2 ? 2 : 1;
      if (taken == 5) local.strip<4, 5>(rows, a, b, bias, c, ahead);
      if (taken == 4) local.strip<4, 4>(rows, a, b, bias, c, ahead);
      if (taken == 2) local.strip<8, 2>(rows, a, b, bias, c, ahead);
      if (taken == 1) local.strip<(PARTS > 1 ? 6 : 8), 1>(rows, a, b, bias, c, ahead);
      columns -= taken, b += taken * b_column, c += taken * c_column;
    }
    upcoming = ahead;
  }

  template <int ROWS, int COLUMNS>
  INLINE void strip(Index rows, const float* a, const Lanes* b, const float* bias, Lanes* c,
                    Upcoming& ahead) const {
    while (rows) {
      // Two blocks of 4 rows beat one of 6 and two of 1.
      Index taken = rows >= ROWS && (rows != 8 || ROWS != 6) ? ROWS : rows >= 4 ? 4 : 1;
      if (taken == ROWS) block<ROWS, COLUMNS>(a, b, bias, c, ahead);
      else if (taken == 4) block<4, COLUMNS>(a, b, bias, c, ahead);
      else block<1, COLUMNS>(a, b, bias, c, ahead);
      rows -= taken, a += taken * a_row, c += taken * c_row;
      if (bias) bias += taken;
    }
  }

#define EACH_SUM \
  UNROLLED for (int m = 0; m < ROWS; m++) UNROLLED for (int n = 0; n < COLUMNS; n++)

  // The sums stay in registers, and each load feeds a row or a column of them.
  template <int ROWS, int COLUMNS>
  INLINE void block(const float* a, const Lanes* b, const float* bias, Lanes* c,
                    Upcoming& ahead) const {
    Lanes sums[ROWS][COLUMNS];
    EACH_SUM sums[m][n] = accumulate ? c[m * c_row + n * c_column] : Lanes(bias ? bias[m] : 0);
    for (Index g = 0; g < groups; g++) {
      const float* step = a + g * a_group;
      for (const Lanes* end = b + depth; b < end; b++, step += a_step) {
        ahead.fetch_one();
        Lanes x[COLUMNS];
        UNROLLED for (int n = 0; n < COLUMNS; n++) x[n] = in_registers(b[n * b_column]);
        EACH_SUM sums[m][n] += x[n] * step[m * a_row];
      }
    }
    EACH_SUM c[m * c_row + n * c_column] = sums[m][n];
  }
};

// The lanes that `flip` needs for `count` vectors of `size`.
INLINE Index flipped_size(Index count, Index size) {
  return ceil_divide(size, LANES) * count * LANES;
}

// Turns x[count][size], with rows in the lanes, into [block of 16 inputs][count][row], with inputs
// in the lanes: the form in which a weight's gradient is a `Product` too.
static void flip(const Lanes* x, Index count, Index size, Lanes* flipped) {
  for (Index start = 0; start < size; start += LANES)
    for (Index i = 0; i < count; i++, flipped += LANES) {
      Index inputs = minimum(LANES, size - start);
      if (inputs < LANES) fill(flipped, LANES, 0);
      transpose((const float*)(x + i * size + start), LANES, inputs, LANES, (float*)flipped, LANES);
    }
}

// A linear layer, applied to `count` vectors that lie one after another.
struct Projection {
  const float *weight, *bias;  // outputs × inputs, and outputs; either may be null
  Index outputs, inputs;
  Index gradient;  // where its gradient starts: [outputs][blocks of 16 inputs, then the bias]

  Index blocks() const { return ceil_divide(inputs, LANES); }

  // The layer made of `count` of the outputs, from `first`.
  Projection slice(Index first, Index count) const {
    return {weight + first * inputs, bias ? bias + first : nullptr, count, inputs,
            gradient + first * (blocks() + 1)};
  }

  void forward(const Lanes* x, Index count, Lanes* y) const {
    Product product{1, inputs, 0, inputs, 1, inputs, 1, outputs, false};
    product(outputs, count, weight, x, bias, y);
  }

  // Adds to d_x and to the gradients. `flipped` is the `flip` of `total` ≥ `count` inputs.
  void backward(const Lanes* flipped, Index total, const Lanes* d_y, Index count, Lanes* d_x,
                Lanes* gradients) const {
    Product to_input{1, outputs, 0, 1, inputs, outputs, 1, inputs, true};
    to_input(inputs, count, weight, d_y, nullptr, d_x);

    Index stride = blocks() + 1;
    Lanes* d_weight = gradients + gradient;
    Product to_weight{count, LANES, outputs * LANES, LANES, 1, total * LANES, stride, 1, true};
    to_weight(outputs, blocks(), (const float*)d_y, flipped, nullptr, d_weight);
    if (!bias) return;
    for (Index o = 0; o < outputs; o++) {
      Lanes d_bias = 0;
      for (Index i = 0; i < count; i++) d_bias += d_y[i * outputs + o];
      d_weight[o * stride + stride - 1] += d_bias;
    }
  }
};
