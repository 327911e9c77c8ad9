// `SelfAttention` of attention.py. Its weights are computed again in the backward pass: with many
// fields they would be most of a step's memory.
#pragma once
#include "tiles.h"

struct SelfAttention {
  const Projection &query, &key, &value;  // without a weight, the values are the input itself
  Mask mask;
  Index fields, heads;
  Index queries;  // only the first `queries` fields get an output
  bool triangular;

  Index size() const { return query.outputs; }
  Index saved() const { return (queries + (value.weight ? 2 : 1) * fields) * size(); }
  Index scratch() const { return 3 * fields * (size() + 1); }

  // x[fields][inputs] to mixed[queries][size]
  void forward(Index row, const Lanes* x, Lanes* saved, Lanes* mixed, Arena arena) const {
    Index size = this->size(), width = size / heads;
    Lanes *q = saved, *k = q + queries * size, *projected = k + fields * size;
    query.forward(x, queries, q);
    key.forward(x, fields, k);
    if (value.weight) value.forward(x, fields, projected);
    const Lanes* v = value.weight ? projected : x;

    Lanes *weights = arena.take(fields), scale = 1 / __builtin_sqrtf(width);
    for (Index head = 0; head < heads; head++)
      for (Index i = 0; i < queries; i++) {
        Index first = triangular ? i : 0, count = fields - first;
        Index own = i * size + head * width, others = first * size + head * width;
        upcoming.fetch(12);
        softmax(q + own, k + others, count, width, scale, weights);
        if (mask.threshold)
          for (Index j = 0; j < count; j++)
            weights[j] = weights[j] * kept(row, head, i, first + j);
        combine(weights, v + others, count, width, mixed + own);
      }
  }

  // Adds to d_x and to the gradients. `flipped` is the `flip` of x.
  void backward(Index row, const Lanes* x, const Lanes* flipped, const Lanes* saved,
                const Lanes* d_mixed, Lanes* d_x, Arena arena, Lanes* gradients) const {
    Index size = this->size(), width = size / heads;
    const Lanes *q = saved, *k = q + queries * size, *v = value.weight ? k + fields * size : x;
    Lanes *d_q = arena.take(queries * size), *d_k = arena.take(fields * size);
    Lanes* d_v = value.weight ? arena.take(fields * size) : d_x;
    fill(d_k, (value.weight ? 2 : 1) * fields * size, 0);

    Lanes *weights = arena.take(fields), *dropped = arena.take(fields);
    Lanes* d_scores = arena.take(fields);
    Lanes scale = 1 / __builtin_sqrtf(width);
    for (Index head = 0; head < heads; head++)
      for (Index i = 0; i < queries; i++) {
        Index first = triangular ? i : 0, count = fields - first;
        Index own = i * size + head * width, others = first * size + head * width;
        upcoming.fetch(12);
        softmax(q + own, k + others, count, width, scale, weights);
        dots(d_mixed + own, v + others, count, width, d_scores);
        Lanes total = 0;
        for (Index j = 0; j < count; j++) {
          dropped[j] = mask.threshold ? weights[j] * kept(row, head, i, first + j) : weights[j];
          d_scores[j] = d_scores[j] * dropped[j];
          total += d_scores[j];
        }
        for (Index j = 0; j < count; j++) d_scores[j] = (d_scores[j] - weights[j] * total) * scale;
        combine(d_scores, k + others, count, width, d_q + own);
        spread(d_scores, q + own, count, width, d_k + others);
        spread(dropped, d_mixed + own, count, width, d_v + others);
      }
    query.backward(flipped, fields, d_q, queries, d_x, gradients);
    key.backward(flipped, fields, d_k, fields, d_x, gradients);
    if (value.weight) value.backward(flipped, fields, d_v, fields, d_x, gradients);
  }

 private:
  INLINE Lanes kept(Index row, Index head, Index i, Index j) const {
    return mask.factors(((row * heads + head) * fields + i) * fields + j, heads * fields * fields);
  }

  INLINE void softmax(const Lanes* q, const Lanes* k, Index count, Index width, const Lanes& scale,
                      Lanes* weights) const {
    dots(q, k, count, width, weights);
    Lanes largest = weights[0], total = 0;
    for (Index j = 1; j < count; j++) largest = maximum(largest, weights[j]);
    for (Index j = 0; j < count; j++) {
      weights[j] = bounded_exponential((weights[j] - largest) * scale);
      total += weights[j];
    }
    Lanes share = 1 / total;
    for (Index j = 0; j < count; j++) weights[j] = weights[j] * share;
  }

  // The next three hold up to 4 of a head's columns in registers while they walk the fields.
  template <int N>
  struct Columns {
    static constexpr int count = N;
  };

  template <class Work>
  static INLINE void by_columns(Index width, Work work) {
    Index c = 0;
    for (; c + 4 <= width; c += 4) work(c, Columns<4>{});
    for (; c < width; c++) work(c, Columns<1>{});
  }

#define EACH_COLUMN UNROLLED for (int e = 0; e < columns.count; e++)

  // result[j] = a · vectors[j]
  INLINE void dots(const Lanes* a, const Lanes* vectors, Index count, Index width,
                   Lanes* result) const {
    by_columns(width, [=, stride = size()](Index c, auto columns) {
      Lanes held[4];
      EACH_COLUMN held[e] = a[c + e];
      for (Index j = 0; j < count; j++) {
        Lanes total = c ? result[j] : Lanes(0);
        EACH_COLUMN total += held[e] * vectors[j * stride + c + e];
        result[j] = total;
      }
    });
  }

  // result = the sum of weights[j] × vectors[j]
  INLINE void combine(const Lanes* weights, const Lanes* vectors, Index count, Index width,
                      Lanes* result) const {
    by_columns(width, [=, stride = size()](Index c, auto columns) {
      Lanes held[4];
      EACH_COLUMN held[e] = 0;
      for (Index j = 0; j < count; j++)
        EACH_COLUMN held[e] += weights[j] * vectors[j * stride + c + e];
      EACH_COLUMN result[c + e] = held[e];
    });
  }

  // vectors[j] += weights[j] × a
  INLINE void spread(const Lanes* weights, const Lanes* a, Index count, Index width,
                     Lanes* vectors) const {
    by_columns(width, [=, stride = size()](Index c, auto columns) {
      Lanes held[4];
      EACH_COLUMN held[e] = a[c + e];
      for (Index j = 0; j < count; j++) {
        Lanes weight = weights[j];
        EACH_COLUMN vectors[j * stride + c + e] += weight * held[e];
      }
    });
  }
};
