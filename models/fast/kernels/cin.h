// `CompressedInteractions` of xdeepfm.py. Each position of the embedding goes through the layers
// alone, so the products of fields and maps exist for one position at a time.
#pragma once
#include "tiles.h"

struct CompressedInteractions {
  Index fields, size, layers;
  const Projection* projections;
  Index inputs, outputs = 0, saved, scratch, widest = 0;

  CompressedInteractions(const Index* settings, const Projection* projections, const Mask*)
      : fields(settings[0]), size(settings[1]), layers(settings[2]), projections(projections) {
    for (Index l = 0; l < layers; l++) {
      outputs += projections[l].outputs;
      if (projections[l].inputs > widest) widest = projections[l].inputs;
    }
    inputs = fields * size;
    saved = inputs + size * (fields + outputs);  // for each position, the fields and then all maps
    scratch = fields + outputs + 2 * widest + flipped_size(1, widest);
  }

  void forward(Index, Lanes* saved, Lanes* y, Arena arena) const {
    Lanes* products = arena.take(widest);
    fill(y, outputs, 0);
    for (Index e = 0; e < size; e++) {
      Lanes *x0 = saved + inputs + e * (fields + outputs), *x = x0;
      for (Index i = 0; i < fields; i++) x0[i] = saved[i * size + e];
      for (Index l = 0; l < layers; l++) {
        multiply(x0, x, width(l), products);
        x += width(l);
        projections[l].forward(products, 1, x);
        for (Index h = 0; h < width(l + 1); h++) x[h] = maximum(x[h], 0);
      }
      add_scaled(1, x0 + fields, outputs, y);
    }
  }

  void backward(Index, Lanes* saved, const Lanes* d_y, Lanes* d_embeddings, Arena arena,
                Lanes* gradients) const {
    Lanes *products = arena.take(widest), *d_products = arena.take(widest);
    Lanes *d_x0 = arena.take(fields + outputs), *flipped = arena.take(flipped_size(1, widest));
    for (Index e = 0; e < size; e++) {
      const Lanes* x0 = saved + inputs + e * (fields + outputs);
      fill(d_x0, fields, 0);
      copy(d_y, outputs, d_x0 + fields);
      Index start = fields + outputs - width(layers);  // of the layer's maps
      for (Index l = layers - 1; l >= 0; l--) {
        Lanes* d_maps = d_x0 + start;
        for (Index h = 0; h < width(l + 1); h++)
          d_maps[h] = where_positive(x0[start + h], d_maps[h]);
        Index before = width(l);
        start -= before;
        multiply(x0, x0 + start, before, products);
        flip(products, 1, fields * before, flipped);
        fill(d_products, fields * before, 0);
        projections[l].backward(flipped, 1, d_maps, 1, d_products, gradients);
        for (Index i = 0; i < fields; i++) {
          d_x0[i] += dot(d_products + i * before, x0 + start, before);
          add_scaled(x0[i], d_products + i * before, before, d_x0 + start);
        }
      }
      for (Index i = 0; i < fields; i++) d_embeddings[i * size + e] = d_x0[i];
    }
  }

 private:
  // The number of maps that layer l reads.
  Index width(Index l) const { return l ? projections[l - 1].outputs : fields; }

  void multiply(const Lanes* x0, const Lanes* x, Index maps, Lanes* products) const {
    for (Index i = 0; i < fields; i++)
      for (Index j = 0; j < maps; j++) *products++ = x0[i] * x[j];
  }
};
