// Transposition, and linear layers over lanes.
#pragma once
#include "lanes.h"

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Bits{__VA_ARGS__})
#endif

// Transposes WIDTH × WIDTH floats, by shuffles that stay within 128 bits until the last.
INLINE void transpose_block(const float* from, Index from_stride, float* to, Index to_stride) {
  Vector v[WIDTH];
  UNROLLED for (int i = 0; i < WIDTH; i++) v[i] = *(const Vector*)(from + i * from_stride);
#ifdef __AVX__
#define LOW(a, b) SHUFFLE(a, b, 0, 8, 1, 9, 4, 12, 5, 13)
#define HIGH(a, b) SHUFFLE(a, b, 2, 10, 3, 11, 6, 14, 7, 15)
#else
#define LOW(a, b) SHUFFLE(a, b, 0, 4, 1, 5)
#define HIGH(a, b) SHUFFLE(a, b, 2, 6, 3, 7)
#endif
  UNROLLED for (int i = 0; i < WIDTH; i += 4) {
    Vector a = LOW(v[i], v[i + 2]), b = LOW(v[i + 1], v[i + 3]);
    Vector c = HIGH(v[i], v[i + 2]), d = HIGH(v[i + 1], v[i + 3]);
    v[i] = LOW(a, b), v[i + 1] = HIGH(a, b), v[i + 2] = LOW(c, d), v[i + 3] = HIGH(c, d);
  }
#ifdef __AVX__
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
  Index whole_rows = rows / WIDTH * WIDTH, whole_columns = columns / WIDTH * WIDTH;
  for (Index r = 0; r < whole_rows; r += WIDTH)
    for (Index c = 0; c < whole_columns; c += WIDTH)
      transpose_block(from + r * from_stride + c, from_stride, to + c * to_stride + r, to_stride);
  for (Index r = whole_columns == columns ? whole_rows : 0; r < rows; r++)
    for (Index c = r < whole_rows ? whole_columns : 0; c < columns; c++)
      to[c * to_stride + r] = from[r * from_stride + c];
}

// c[m] = start[m] + the sum over groups g and steps k of a[g][m][k] × b[g][k].
struct Product {
  Index groups, depth;
  Index a_group, a_row, a_step, c_row;  // strides; b is contiguous
  bool accumulate;                      // whether to start from c, rather than the bias or 0

  // ROWS × PARTS sums stay in registers, and each load of b feeds ROWS multiplications.
  template <int ROWS>
  INLINE void block(const float* a, const Lanes* b, const float* bias, Lanes* c) const {
    Lanes sums[ROWS];
    UNROLLED for (int m = 0; m < ROWS; m++)
      sums[m] = accumulate ? c[m * c_row] : Lanes(bias ? bias[m] : 0);
    for (Index g = 0; g < groups; g++) {
      const float* column = a + g * a_group;
      for (const Lanes* end = b + depth; b < end; b++, column += a_step) {
        Lanes x = *b;
        UNROLLED for (int m = 0; m < ROWS; m++) sums[m] += x * column[m * a_row];
      }
    }
    UNROLLED for (int m = 0; m < ROWS; m++) c[m * c_row] = sums[m];
  }

  __attribute__((noinline)) void operator()(Index rows, const float* a, const Lanes* b,
                                            const float* bias, Lanes* c) const {
    const Product local = *this;  // so that stores to c cannot be taken to change the strides
    while (rows) {
      Index taken = rows >= 6 && rows != 8 ? 6 : rows >= 4 ? 4 : 1;
      if (taken == 6) local.block<6>(a, b, bias, c);
      if (taken == 4) local.block<4>(a, b, bias, c);
      if (taken == 1) local.block<1>(a, b, bias, c);
      rows -= taken, a += taken * a_row, c += taken * c_row;
      if (bias) bias += taken;
    }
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
    Product product{1, inputs, 0, inputs, 1, 1, false};
    for (Index i = 0; i < count; i++) product(outputs, weight, x + i * inputs, bias, y + i * outputs);
  }

  // Adds to d_x and to the gradients. `flipped` is the `flip` of `total` ≥ `count` inputs.
  void backward(const Lanes* flipped, Index total, const Lanes* d_y, Index count, Lanes* d_x,
                Lanes* gradients) const {
    Product to_input{1, outputs, 0, 1, inputs, 1, true};
    for (Index i = 0; i < count; i++)
      to_input(inputs, weight, d_y + i * outputs, nullptr, d_x + i * inputs);

    Index stride = blocks() + 1;
    Lanes* d_weight = gradients + gradient;
    Product to_weight{count, LANES, outputs * LANES, LANES, 1, stride, true};
    for (Index block = 0; block < blocks(); block++)
      to_weight(outputs, (const float*)d_y, flipped + block * total * LANES, nullptr,
                d_weight + block);
    if (!bias) return;
    for (Index o = 0; o < outputs; o++) {
      Lanes d_bias = 0;
      for (Index i = 0; i < count; i++) d_bias += d_y[i * outputs + o];
      d_weight[o * stride + stride - 1] += d_bias;
    }
  }
};
