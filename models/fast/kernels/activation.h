// The passes of activation.py over a matrix of rows × columns. The compiler vectorises them.
#pragma once
#include "lanes.h"

// Sums two terms down each column: in floats over a few rows, then in doubles.
template <class Terms, class Finish>
INLINE void sum_columns(Index rows, Index columns, Terms terms, Finish finish) {
  constexpr Index STRIP = 256, RUN = 32;
  for (Index start = 0; start < columns; start += STRIP) {
    Index count = minimum(STRIP, columns - start);
    double first[STRIP] = {}, second[STRIP] = {};
    for (Index run = 0; run < rows; run += RUN) {
      float a[STRIP] = {}, b[STRIP] = {};
      for (Index r = run; r < minimum(run + RUN, rows); r++)
        for (Index c = 0; c < count; c++) terms(r * columns + start + c, start + c, a[c], b[c]);
      for (Index c = 0; c < count; c++) first[c] += a[c], second[c] += b[c];
    }
    for (Index c = 0; c < count; c++) finish(start + c, first[c], second[c]);
  }
}

// The gradient before ReLU and dropout: y is positive exactly where both kept the value.
INLINE float let_through(float y, float d_y, float scale) { return d_y * (y > 0 ? scale : 0); }

extern "C" {

void column_moments(const float* x, Index rows, Index columns, float* mean, float* variance) {
  // Measured from the first row, so that a large mean cannot swamp a small variance.
  sum_columns(
      rows, columns,
      [=](Index at, Index c, float& sum, float& squares) {
        float distance = x[at] - x[c];
        sum += distance, squares += distance * distance;
      },
      [=](Index c, double sum, double squares) {
        double shift = sum / rows, spread = squares / rows - shift * shift;
        mean[c] = x[c] + shift, variance[c] = spread < 0 ? 0 : spread;
      });
}

void activate(const float* x, Index rows, Index columns, const float* mean, const float* gain,
              const float* bias, Mask mask, float* y, Index threads) {
#pragma omp parallel for num_threads(threads) if (threads > 1 && rows > 256) firstprivate(mask)
  for (Index r = 0; r < rows; r++) {
    const float* in = x + r * columns;
    float* __restrict out = y + r * columns;
    for (Index c = 0; c < columns; c++) {
      float value = (in[c] - mean[c]) * gain[c] + bias[c];
      out[c] = value < 0 ? 0 : value;
    }
    if (mask.threshold)
      for (int c = 0; c < (int)columns; c++) out[c] *= mask.factor(uint32_t(r * columns) + c);
  }
}

void activation_sums(const float* x, const float* y, const float* d_y, Index rows, Index columns,
                     const float* mean, Mask mask, float* d_bias, float* d_gain) {
  sum_columns(
      rows, columns,
      [=](Index at, Index c, float& sum, float& weighted) {
        float d = let_through(y[at], d_y[at], mask.scale);
        sum += d, weighted += d * (x[at] - mean[c]);
      },
      [=](Index c, double sum, double weighted) { d_bias[c] = sum, d_gain[c] = weighted; });
}

void activation_gradient(const float* x, const float* y, const float* d_y, Index rows,
                         Index columns, const float* mean, Mask mask, const float* gain,
                         const float* offset, const float* slope, float* d_x, Index threads) {
#pragma omp parallel for num_threads(threads) if (threads > 1 && rows > 256) firstprivate(mask)
  for (Index r = 0; r < rows; r++)
#pragma omp simd
    for (Index c = 0; c < columns; c++) {
      Index at = r * columns + c;
      float d = let_through(y[at], d_y[at], mask.scale);
      d_x[at] = gain[c] * (d - offset[c] - slope[c] * (x[at] - mean[c]));
    }
}
}
