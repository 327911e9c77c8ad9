// `DCAP.features` of dcap.py. Each pair's vector is summed and pooled as soon as it is made, and
// never stored. The last field is never the first of a pair, so it needs no query.
#pragma once
#include "attention.h"

struct Dcap {
  enum { INNER, OUTER, KERNEL };
  enum { QUERY, KEY, VALUE, OUTPUT, KERNELS, PROJECTIONS_PER_LAYER };

  Index fields, size, layers, heads, triangular, product, outer_mean;
  const Projection* projections;
  const Mask* masks;
  Index pairs, attended, saved_per_layer;
  Index inputs, outputs, saved, scratch;

  Dcap(const Index* settings, const Projection* projections, const Mask* masks)
      : fields(settings[0]), size(settings[1]), layers(settings[2]), heads(settings[3]),
        triangular(settings[4]), product(settings[5]), outer_mean(settings[6]),
        projections(projections), masks(masks) {
    pairs = fields * (fields - 1) / 2;
    attended = attention(0).size();
    inputs = fields * size;
    outputs = inputs + layers * pairs;
    saved_per_layer = inputs + attention(0).saved() + (fields - 1) * (attended + size);
    saved = layers * saved_per_layer;
    scratch = 4 * inputs + 2 * size + fields * attended + flipped_size(fields, attended) +
              attention(0).scratch();
  }

  void forward(Index row, Lanes* saved, Lanes* y, Arena arena) const {
    copy(saved, inputs, y);
    const Lanes* right = right_factors(saved, arena);
    Lanes* vector = arena.take(size);
    for (Index l = 0; l < layers; l++) {
      Layer layer = this->layer(saved, l);
      attention(l).forward(row, layer.x, layer.attention, layer.mixed, arena);
      projection(l, OUTPUT).forward(layer.mixed, fields - 1, layer.z);

      bool last = l == layers - 1;
      Lanes *sums = y + inputs + l * pairs, *pooled = layer.x + saved_per_layer;
      if (!last) fill(pooled, inputs, 0);
      for_each_pair([&, size = size](Index pair, Index i, Index j, Windows windows) {
        const Lanes *a = left_factor(l, pair, layer.z + i * size, vector), *b = right + j * size;
        if (last) return void(sums[pair] = dot(a, b, size));
        Lanes total = 0, *window = pooled + windows.first * size;
        for (Index c = 0; c < size; c++) {
          Lanes p = a[c] * b[c];
          total += p;
          window[c] += p * windows.share;
          if (windows.next_share) window[size + c] += p * windows.next_share;
        }
        sums[pair] = total;
      });
    }
  }

  void backward(Index row, Lanes* saved, const Lanes* d_y, Lanes* d_embeddings, Arena arena,
                Lanes* gradients) const {
    const Lanes* right = right_factors(saved, arena);
    Lanes *d_right = arena.take(inputs), *d_z = arena.take(inputs), *d_x = arena.take(inputs);
    Lanes *vector = arena.take(size), *d_vector = arena.take(size);
    Lanes* d_mixed = arena.take(fields * attended);
    Lanes* flipped = arena.take(flipped_size(fields, attended));
    fill(d_right, inputs, 0);
    for (Index l = layers - 1; l >= 0; l--) {
      Layer layer = this->layer(saved, l);
      bool last = l == layers - 1;
      fill(d_z, inputs, 0);
      if (product == KERNEL) flip(layer.z, fields - 1, size, flipped);
      for_each_pair([&, size = size](Index pair, Index i, Index j, Windows windows) {
        const Lanes *a = left_factor(l, pair, layer.z + i * size, vector), *b = right + j * size;
        Lanes *d_a = product == KERNEL ? d_vector : d_z + i * size, *d_b = d_right + j * size;
        if (product == KERNEL) fill(d_a, size, 0);
        // d_x still holds the gradient of the next layer's input, which is this one's pooling.
        const Lanes d_sum = d_y[inputs + l * pairs + pair], *d_window = d_x + windows.first * size;
        for (Index c = 0; c < size; c++) {
          Lanes d_p = d_sum;
          if (!last) d_p += d_window[c] * windows.share;
          if (!last && windows.next_share) d_p += d_window[size + c] * windows.next_share;
          d_a[c] += d_p * b[c];
          d_b[c] += d_p * a[c];
        }
        if (product == KERNEL)
          kernel(l, pair).backward(flipped + i * LANES, fields - 1, d_a, 1, d_z + i * size,
                                   gradients);
      });

      fill(d_mixed, (fields - 1) * attended, 0);
      flip(layer.mixed, fields - 1, attended, flipped);
      projection(l, OUTPUT).backward(flipped, fields - 1, d_z, fields - 1, d_mixed, gradients);
      fill(d_x, inputs, 0);
      flip(layer.x, fields, size, flipped);
      attention(l).backward(row, layer.x, flipped, layer.attention, d_mixed, d_x, arena, gradients);
    }
    if (product == OUTER) sum_each_field(d_right, d_right);
    for (Index c = 0; c < inputs; c++) d_embeddings[c] = d_y[c] + d_x[c] + d_right[c];
  }

 private:
  struct Layer {
    Lanes *x, *attention, *mixed, *z;
  };

  Layer layer(Lanes* saved, Index l) const {
    Arena arena{saved + l * saved_per_layer};
    return {arena.take(inputs), arena.take(attention(l).saved()),
            arena.take((fields - 1) * attended), arena.next};
  }

  const Projection& projection(Index l, Index which) const {
    return projections[l * PROJECTIONS_PER_LAYER + which];
  }

  Projection kernel(Index l, Index pair) const {
    return projection(l, KERNELS).slice(pair * size, size);
  }

  SelfAttention attention(Index l) const {
    return {projection(l, QUERY), projection(l, KEY), projection(l, VALUE), masks[l],
            fields,               heads,              fields - 1,           triangular != 0};
  }

  // Every product is left ⊙ right. `kernel` changes the left factor, and `outer` the right.
  const Lanes* left_factor(Index l, Index pair, const Lanes* z, Lanes* buffer) const {
    if (product != KERNEL) return z;
    kernel(l, pair).forward(z, 1, buffer);
    return buffer;
  }

  const Lanes* right_factors(const Lanes* embeddings, Arena& arena) const {
    if (product != OUTER) return embeddings;
    Lanes* sums = arena.take(inputs);
    sum_each_field(embeddings, sums);
    return sums;
  }

  void sum_each_field(const Lanes* x, Lanes* sums) const {
    float share = outer_mean ? 1.f / size : 1;
    for (Index j = 0; j < fields; j++) fill(sums + j * size, size, sum(x + j * size, size) * share);
  }

  // A pair lies in one pooling window or in two neighbours. A share is 1 / the window's length.
  struct Windows {
    Index first;
    float share, next_share;
  };

  template <class Work>
  INLINE void for_each_pair(Work work) const {
    auto start = [&](Index w) { return w * pairs / fields; };
    auto end = [&](Index w) { return ceil_divide((w + 1) * pairs, fields); };
    Index pair = 0, i = 0, j = 1;
    for (Index w = 0; pair < pairs; w++) {
      Index stop = end(w), next_start = start(w + 1);
      float share = 1.f / (stop - start(w)), next_share = 1.f / (end(w + 1) - next_start);
      for (; pair < stop; pair++) {
        work(pair, i, j, Windows{w, share, pair >= next_start ? next_share : 0});
        if (++j == fields) j = ++i + 1;
      }
    }
  }
};
