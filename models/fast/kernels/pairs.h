// `PairProducts.sums` of pairs.py: x_i · x_j, or x_i K · x_j if there are kernels.
#pragma once
#include "tiles.h"

struct PairSums {
  Index fields, size;
  const Projection& kernels;
  Index inputs, outputs, saved, scratch;

  PairSums(const Index* settings, const Projection* projections, const Mask*)
      : fields(settings[0]), size(settings[1]), kernels(*projections), inputs(fields * size),
        outputs(fields * (fields - 1) / 2), saved(inputs),
        scratch(2 * size + flipped_size(1, size)) {}

  void forward(Index, Lanes* x, Lanes* y, Arena arena) const {
    Lanes* vector = arena.take(size);
    for (Index i = 0, pair = 0; i < fields; i++)
      for (Index j = i + 1; j < fields; j++, pair++)
        y[pair] = dot(left_factor(pair, x + i * size, vector), x + j * size, size);
  }

  void backward(Index, Lanes* x, const Lanes* d_y, Lanes* d_x, Arena arena,
                Lanes* gradients) const {
    Lanes *vector = arena.take(size), *d_vector = arena.take(size);
    Lanes* flipped = arena.take(flipped_size(1, size));
    fill(d_x, inputs, 0);
    for (Index i = 0, pair = 0; i < fields; i++) {
      if (kernels.weight) flip(x + i * size, 1, size, flipped);
      for (Index j = i + 1; j < fields; j++, pair++) {
        add_scaled(d_y[pair], left_factor(pair, x + i * size, vector), size, d_x + j * size);
        if (kernels.weight) {
          for (Index c = 0; c < size; c++) d_vector[c] = d_y[pair] * x[j * size + c];
          kernels.slice(pair * size, size)
              .backward(flipped, 1, d_vector, 1, d_x + i * size, gradients);
        } else {
          add_scaled(d_y[pair], x + j * size, size, d_x + i * size);
        }
      }
    }
  }

 private:
  const Lanes* left_factor(Index pair, const Lanes* x, Lanes* buffer) const {
    if (!kernels.weight) return x;
    kernels.slice(pair * size, size).forward(x, 1, buffer);
    return buffer;
  }
};
