// `DenseLayer` of layers/dense.py: h = x Wᵀ, then y = dropout(relu(norm(h))).
//
// Batch norm needs sums over all rows, so each direction takes two passes. A pass works on a chunk
// of rows at a time, which stays in cache between the matrix product and the arithmetic beside it.
#pragma once
#include "tiles.h"

constexpr Index CHUNK = 96;  // rows

// The rows that the next chunk will need from main memory. Products fetch them while they compute.
struct NextChunk {
  struct {
    const float *next, *end;
  } parts[5];
  int count = 0;

  void add(const float* matrix, Index columns, Index row, Index rows) {
    parts[count++] = {matrix + minimum(row + CHUNK, rows) * columns,
                      matrix + minimum(row + 2 * CHUNK, rows) * columns};
  }

  // The start of `lines` cache lines to fetch, or `otherwise` when all have been handed out.
  INLINE const float* take(Index lines, const float* otherwise) {
    while (count && parts[count - 1].next >= parts[count - 1].end) count--;
    return count ? (parts[count - 1].next += lines * LANES) - lines * LANES : otherwise;
  }
};

// c = a b, or c += a b. The rows of b and c are contiguous, and at least 16 floats long.
struct MatrixProduct {
  Index columns, depth;
  Index a_row, a_step;  // strides, so that `a` can be read transposed
  bool accumulate;
  NextChunk& ahead;

  __attribute__((noinline)) void operator()(Index rows, const float* a, const float* b,
                                            float* c) const {
    const MatrixProduct local = *this;  // so that stores to c cannot be taken to change the strides
    Index blocks = ceil_divide(columns, LANES), strips = ceil_divide(blocks, 4);
    for (Index strip = 0; strip < strips; strip++) {
      Index first = blocks * strip / strips, count = blocks * (strip + 1) / strips - first;
      if (count == 1) local.strip<1>(rows, first * LANES, a, b, c);
      if (count == 2) local.strip<2>(rows, first * LANES, a, b, c);
      if (count == 3) local.strip<3>(rows, first * LANES, a, b, c);
      if (count == 4) local.strip<4>(rows, first * LANES, a, b, c);
    }
  }

  template <int COLUMNS>
  INLINE void strip(Index rows, Index start, const float* a, const float* b, float* c) const {
    // The last 16 columns overlap the ones before them if need be, and repeat their values.
    Index last = minimum((COLUMNS - 1) * LANES, columns - LANES - start), r = 0;
    b += start, c += start;
    for (; r + 6 <= rows; r += 6) block<6, COLUMNS>(a + r * a_row, b, c + r * columns, last);
    for (; r + 2 <= rows; r += 2) block<2, COLUMNS>(a + r * a_row, b, c + r * columns, last);
    if (r < rows) block<1, COLUMNS>(a + r * a_row, b, c + r * columns, last);
  }

#define AT(row, n) *(Lanes*)((row) + (n == COLUMNS - 1 ? last : n * LANES))

  template <int ROWS, int COLUMNS>
  INLINE void block(const float* a, const float* b, float* c, Index last) const {
    Lanes sums[ROWS][COLUMNS];
    EACH_SUM sums[m][n] = accumulate ? AT(c + m * columns, n) : Lanes(0);
    const float* wanted = ahead.take(depth, b);
    for (Index k = 0; k < depth; k++, a += a_step, b += columns, wanted += LANES) {
      __builtin_prefetch(wanted, 0, 2);
      Lanes x[COLUMNS];
      UNROLLED for (int n = 0; n < COLUMNS; n++) x[n] = in_registers(AT(b, n));
      EACH_SUM sums[m][n] += x[n] * a[m * a_row];
    }
    EACH_SUM AT(c + m * columns, n) = sums[m][n];
  }
};

// Calls work(thread, first row, rows). Each thread takes a fixed run of chunks.
template <class Work>
void for_each_chunk(Index rows, Index threads, Work work) {
  for_each_part(ceil_divide(rows, CHUNK), threads, [&](Index thread, Index chunk) {
    work(thread, chunk * CHUNK, minimum(CHUNK, rows - chunk * CHUNK));
  });
}

// Up to 16 neighbouring columns of a matrix, as one `Lanes` for each row.
struct Block {
  Index start, count;

  INLINE Lanes load(const float* row) const {
#ifdef __AVX512F__
    Lanes x;
    x.part[0] = __builtin_ia32_loadups512_mask(row + start, Vector{}, (1 << count) - 1);
#else
    Lanes x = 0;
    if (count == LANES) x = *(const Lanes*)(row + start);
    else __builtin_memcpy((void*)&x, row + start, count * sizeof(float));
#endif
    return x;
  }

  INLINE void store(const Lanes& x, float* row) const {
#ifdef __AVX512F__
    __builtin_ia32_storeups512_mask(row + start, x.part[0], (1 << count) - 1);
#else
    if (count == LANES) *(Lanes*)(row + start) = x;
    else __builtin_memcpy(row + start, &x, count * sizeof(float));
#endif
  }
};

#define EACH_BLOCK(columns)                                             \
  for (Block block{0, minimum(LANES, columns)}; block.start < columns; \
       block.start += LANES, block.count = minimum(LANES, columns - block.start))

// Two sums for each column. A chunk adds up its rows in floats, and the chunks add up in doubles.
struct ColumnSums {
  double first, second;
};

INLINE double lane(const Lanes& x, Index i) { return ((const float*)&x)[i]; }

static ColumnSums over_threads(const ColumnSums* sums, Index threads, Index columns, Index c) {
  ColumnSums total{};
  for (Index t = 0; t < threads; t++)
    total.first += sums[t * columns + c].first, total.second += sums[t * columns + c].second;
  return total;
}

static void add_moments(const float* h, Index rows, Index columns, ColumnSums* sums) {
  EACH_BLOCK(columns) {
    // Measured from the first row, so that a large mean cannot swamp a small variance.
    Lanes origin = block.load(h), sum = 0, squares = 0;
    for (Index r = 1; r < rows; r++) {
      Lanes distance = block.load(h + r * columns) - origin;
      sum += distance, squares += distance * distance;
    }
    for (Index i = 0; i < block.count; i++) {
      double o = lane(origin, i), s = lane(sum, i);
      sums[block.start + i].first += s + rows * o;
      sums[block.start + i].second += lane(squares, i) + (2 * s + rows * o) * o;
    }
  }
}

// The next three take the elements from `first` up to `end`, which are whole rows.
static void activate(const float* h, const float* mean, const float* gain, const float* bias,
                     Mask mask, Index first, Index end, Index columns, float* y) {
  for (Index at = first; at < end; at += columns) EACH_BLOCK(columns) {
      Lanes value = (block.load(h + at) - block.load(mean)) * block.load(gain) + block.load(bias);
      value = maximum(value, 0);
      block.store(mask.threshold ? value * mask.factors(at + block.start, 1) : value, y + at);
    }
}

// y is positive exactly where both ReLU and dropout let the gradient through.
static void add_gradient_sums(const float* h, const float* y, const float* d_y, const float* mean,
                              float scale, Index first, Index end, Index columns,
                              ColumnSums* sums) {
  for (Index at = first; at < end; at += LANES)
    __builtin_prefetch(h + at, 0, 2), __builtin_prefetch(y + at, 0, 2),
        __builtin_prefetch(d_y + at, 0, 2);
  EACH_BLOCK(columns) {
    Lanes centre = block.load(mean), sum = 0, weighted = 0;
    for (Index at = first; at < end; at += columns) {
      Lanes d = block.load(d_y + at) * where_positive(block.load(y + at), scale);
      sum += d, weighted += d * (block.load(h + at) - centre);
    }
    for (Index i = 0; i < block.count; i++)
      sums[block.start + i].first += lane(sum, i), sums[block.start + i].second += lane(weighted, i);
  }
}

// d_h starts at the element `first`.
static void gradient_of_h(const float* h, const float* y, const float* d_y, const float* mean,
                          const float* gain, const float* offset, const float* slope, float scale,
                          Index first, Index end, Index columns, float* d_h) {
  for (Index at = first; at < end; at += columns, d_h += columns) EACH_BLOCK(columns) {
      Lanes d = block.load(d_y + at) * where_positive(block.load(y + at), scale);
      Lanes centred = block.load(h + at) - block.load(mean);
      block.store(block.load(gain) * (d - block.load(offset) - block.load(slope) * centred), d_h);
    }
}

// In both functions, a null `weight` means that the caller multiplies: x is h, and d_x is d_h.
// `statistics` has rows for the mean, 1 / the deviation, and the gain. `sums` starts as zeros.
extern "C" {

// A null `norm_weight` means no norm. `transposed` has room for the weight.
void dense_forward(const float* x, const float* weight, const float* norm_weight, const float* bias,
                   float* running_mean, float* running_variance, Index from_batch, double momentum,
                   double epsilon, Mask mask, Index rows, Index inputs, Index columns,
                   Index threads, ColumnSums* sums, float* transposed, float* statistics, float* h,
                   float* y) {
  if (weight) transpose(weight, inputs, columns, inputs, transposed, columns);
  for_each_chunk(rows, threads, [=](Index thread, Index row, Index count) {
    float* chunk = h + row * columns;
    NextChunk ahead;
    ahead.add(x, inputs, row, rows), ahead.add(h, columns, row, rows);
    MatrixProduct product{columns, inputs, inputs, 1, false, ahead};
    if (weight) product(count, x + row * inputs, transposed, chunk);
    if (from_batch) add_moments(chunk, count, columns, sums + thread * columns);
  });

  float *mean = statistics, *precision = mean + columns, *gain = precision + columns;
  for (Index c = 0; c < columns; c++) {
    double centre = norm_weight ? running_mean[c] : 0;
    double variance = norm_weight ? running_variance[c] : 1 - epsilon;
    if (from_batch) {
      ColumnSums total = over_threads(sums, threads, columns, c);
      centre = total.first / rows, variance = total.second / rows - centre * centre;
      if (variance < 0) variance = 0;
      running_mean[c] += momentum * (centre - running_mean[c]);
      running_variance[c] += momentum * (variance * rows / (rows - 1) - running_variance[c]);
    }
    mean[c] = centre, precision[c] = 1 / __builtin_sqrt(variance + epsilon);
    gain[c] = norm_weight ? norm_weight[c] * precision[c] : 1;
  }

  for_each_chunk(rows, threads, [=](Index, Index row, Index count) {
    activate(h, mean, gain, bias, mask, row * columns, (row + count) * columns, columns, y);
  });
}

// `d_weight` starts as zeros, and has a copy for each thread. `scratch` has a chunk for each
// thread, and two rows more.
void dense_backward(const float* x, const float* weight, const float* statistics, const float* h,
                    const float* y, const float* d_y, Index from_batch, Mask mask, Index rows,
                    Index inputs, Index columns, Index threads, ColumnSums* sums, float* scratch,
                    float* d_x, float* d_weight, float* d_norm_weight, float* d_bias) {
  const float *mean = statistics, *precision = mean + columns, *gain = precision + columns;
  for_each_chunk(rows, threads, [=](Index thread, Index row, Index count) {
    add_gradient_sums(h, y, d_y, mean, mask.scale, row * columns, (row + count) * columns, columns,
                      sums + thread * columns);
  });

  // The offset and the slope are the gradient that reaches h through the batch's statistics.
  float *offset = scratch, *slope = offset + columns, share = from_batch ? 1.f / rows : 0;
  for (Index c = 0; c < columns; c++) {
    ColumnSums total = over_threads(sums, threads, columns, c);
    d_bias[c] = total.first, d_norm_weight[c] = total.second * precision[c];
    offset[c] = d_bias[c] * share, slope[c] = d_norm_weight[c] * precision[c] * share;
  }

  for_each_chunk(rows, threads, [=](Index thread, Index row, Index count) {
    float* d_h = weight ? scratch + (2 + thread * CHUNK) * columns : d_x + row * columns;
    gradient_of_h(h, y, d_y, mean, gain, offset, slope, mask.scale, row * columns,
                  (row + count) * columns, columns, d_h);
    if (!weight) return;
    NextChunk ahead;
    ahead.add(x, inputs, row, rows), ahead.add(d_x, inputs, row, rows);
    ahead.add(h, columns, row, rows), ahead.add(y, columns, row, rows);
    ahead.add(d_y, columns, row, rows);
    MatrixProduct to_input{inputs, columns, columns, 1, false, ahead};
    to_input(count, d_h, weight, d_x + row * inputs);
    MatrixProduct to_weight{inputs, count, 1, columns, true, ahead};
    to_weight(columns, d_h, x + row * inputs, d_weight + thread * columns * inputs);
  });
}
}
