// `AutoInt.interactions` of autoint.py.
#pragma once
#include "attention.h"

struct AutoInt {
  enum { QUERY, KEY, VALUE, RESIDUAL, PROJECTIONS_PER_LAYER };

  Index fields, layers, heads;
  const Projection* projections;
  const Mask* masks;
  Index inputs, outputs, saved, scratch, widest;

  AutoInt(const Index* settings, const Projection* projections, const Mask* masks)
      : fields(settings[0]), layers(settings[1]), heads(settings[2]), projections(projections),
        masks(masks) {
    const Projection& first = projections[QUERY];
    widest = first.inputs > first.outputs ? first.inputs : first.outputs;
    inputs = fields * first.inputs;
    outputs = fields * first.outputs;
    saved = inputs + layers * (attention(0).saved() + outputs);
    scratch = outputs + fields * widest + flipped_size(fields, widest) + attention(0).scratch();
  }

  void forward(Index row, Lanes* saved, Lanes* y, Arena arena) const {
    Lanes* residual = arena.take(outputs);
    for (Index l = 0; l < layers; l++) {
      Lanes *x = input(saved, l), *next = input(saved, l + 1);
      attention(l).forward(row, x, next - attention(l).saved(), next, arena);
      projection(l, RESIDUAL).forward(x, fields, residual);
      for (Index c = 0; c < outputs; c++) next[c] = maximum(next[c] + residual[c], 0);
    }
    copy(input(saved, layers), outputs, y);
  }

  void backward(Index row, Lanes* saved, const Lanes* d_y, Lanes* d_embeddings, Arena arena,
                Lanes* gradients) const {
    Lanes *d_sum = arena.take(outputs), *d_x = arena.take(fields * widest);
    Lanes* flipped = arena.take(flipped_size(fields, widest));
    for (Index l = layers - 1; l >= 0; l--, d_y = d_x) {
      Lanes *x = input(saved, l), *next = input(saved, l + 1);
      for (Index c = 0; c < outputs; c++) d_sum[c] = where_positive(next[c], d_y[c]);
      const Projection& residual = projection(l, RESIDUAL);
      fill(d_x, fields * residual.inputs, 0);
      flip(x, fields, residual.inputs, flipped);
      residual.backward(flipped, fields, d_sum, fields, d_x, gradients);
      attention(l).backward(row, x, flipped, next - attention(l).saved(), d_sum, d_x, arena,
                            gradients);
    }
    copy(d_x, inputs, d_embeddings);
  }

 private:
  // `saved` holds the embeddings, then for each layer what its attention saves and its output.
  Lanes* input(Lanes* saved, Index l) const {
    return l ? saved + inputs + l * (attention(0).saved() + outputs) - outputs : saved;
  }

  const Projection& projection(Index l, Index which) const {
    return projections[l * PROJECTIONS_PER_LAYER + which];
  }

  SelfAttention attention(Index l) const {
    return {projection(l, QUERY), projection(l, KEY), projection(l, VALUE), masks[l],
            fields,               heads,              fields,               false};
  }
};
