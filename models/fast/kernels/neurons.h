// The passes of neurons.py. Here the lanes hold neurons, of which there are hundreds. Every pass
// computes a tile's products anew, which takes less time than reading them from memory.
#pragma once
#include "tiles.h"

// What neurons.py keeps for each block of 16 neurons.
struct Norm {
  Lanes mean, gain, bias, offset, slope;
};

struct Neurons {
  const float* logs;    // rows × fields
  const Lanes* powers;  // blocks × fields
  const Norm* norms;
  Index rows, fields, count, threads;

  Index blocks() const { return ceil_divide(count, LANES); }

  // Calls work(thread, block, first row, rows, products), where products[r] = e^(powers · logs).
  template <class Work>
  INLINE void for_each_block(Work work) const {
    for_each_tile(rows, threads, [&](Index thread, Index tile) {
      Index row = tile * LANES, taken = minimum(LANES, rows - row);
      Product product{1, fields, 0, fields, 1, 0, 1, 0, false};
      upcoming = {};
      for (Index block = 0; block < blocks(); block++) {
        Lanes products[LANES];
        product(taken, 1, logs + row * fields, powers + block * fields, nullptr, products);
        for (Index r = 0; r < taken; r++) products[r] = exponential(products[r]);
        work(thread, block, row, taken, products);
      }
    });
  }

  // A block of a matrix of rows × neurons. Lanes past the last neuron read as 0.
  INLINE Lanes load(const float* matrix, Index row, Index block) const {
    const float* from = matrix + row * count + block * LANES;
    __builtin_prefetch(from + 4 * LANES);
    if ((block + 1) * LANES <= count) return *(const Lanes*)from;
    Lanes x = 0;
    __builtin_memcpy((float*)&x, from, count % LANES * sizeof(float));
    return x;
  }

  INLINE void store(Lanes x, Index row, Index block, float* matrix) const {
    float* to = matrix + row * count + block * LANES;
    __builtin_prefetch(to + 4 * LANES, 1);
    if ((block + 1) * LANES <= count) *(Lanes*)to = x;
    else __builtin_memcpy(to, &x, count % LANES * sizeof(float));
  }
};

#define NEURONS                                                                        \
  const float *logs, const Lanes *powers, const Norm *norms, Index rows, Index fields, \
      Index count, Index threads
#define BLOCK Index thread, Index block, Index row, Index taken, Lanes *products

extern "C" {

// Adds the sums of d and of d × (product − mean) to sums[thread][block]. Without d_y, d is
// (product − mean) too, which gives the moments.
void neuron_sums(NEURONS, const float* d_y, Lanes* sums) {
  const Neurons neurons{logs, powers, norms, rows, fields, count, threads};
  neurons.for_each_block([=](BLOCK) {
    Lanes plain = 0, weighted = 0;
    for (Index r = 0; r < taken; r++) {
      Lanes centred = products[r] - norms[block].mean;
      Lanes d = d_y ? neurons.load(d_y, row + r, block) : centred;
      plain += d, weighted += d * centred;
    }
    Lanes* own = sums + 2 * (thread * neurons.blocks() + block);
    own[0] += plain, own[1] += weighted;
  });
}

void neuron_outputs(NEURONS, float* y) {
  const Neurons neurons{logs, powers, norms, rows, fields, count, threads};
  neurons.for_each_block([=](BLOCK) {
    const Norm norm = norms[block];
    for (Index r = 0; r < taken; r++)
      neurons.store((products[r] - norm.mean) * norm.gain + norm.bias, row + r, block, y);
  });
}

// Adds to d_powers[thread][block][field]. A tile's d_logs gather in scratch[thread][row][field].
void neuron_gradients(NEURONS, const float* d_y, float* d_logs, Lanes* d_powers, Lanes* scratch) {
  const Neurons neurons{logs, powers, norms, rows, fields, count, threads};
  neurons.for_each_block([=](BLOCK) {
    const Norm norm = norms[block];
    Lanes *d_exponents = products, *d_tile = scratch + thread * LANES * fields;
    if (block == 0) fill(d_tile, taken * fields, 0);
    for (Index r = 0; r < taken; r++) {
      Lanes d = neurons.load(d_y, row + r, block) - norm.offset;
      d_exponents[r] = norm.gain * (d - norm.slope * (products[r] - norm.mean)) * products[r];
      add_scaled(d_exponents[r], powers + block * fields, fields, d_tile + r * fields);
    }
    Product to_powers{1, taken, 0, 1, fields, 0, 1, 0, true};
    to_powers(fields, 1, logs + row * fields, d_exponents, nullptr,
              d_powers + (thread * neurons.blocks() + block) * fields);
    if (block == neurons.blocks() - 1)
      for (Index at = 0; at < taken * fields; at++)
        d_logs[row * fields + at] = sum_of_lanes(d_tile[at]);
  });
}
}
