// The library that compiler.py builds. It depends on neither torch nor Python.
#include "autoint.h"
#include "cin.h"
#include "dcap.h"
#include "dense.h"
#include "lookup.h"
#include "neurons.h"
#include "pairs.h"

// Sums the threads' gradients into `packed`: each projection's weight, and then its bias.
extern "C" void pack_gradients(const Projection* projections, Index count, Lanes* gradients,
                               Index threads, Index gradient_floats, float* packed) {
  Index size = gradient_floats / LANES;
  for (Index t = 1; t < threads; t++) add_scaled(1, gradients + t * size, size, gradients);
  for (const Projection* p = projections; p < projections + count; p++) {
    const Lanes* own = gradients + p->gradient;
    Index stride = p->blocks() + 1;
    for (Index o = 0; o < p->outputs; o++, packed += p->inputs)
      __builtin_memcpy(packed, own + o * stride, p->inputs * sizeof(float));
    for (Index o = 0; p->bias && o < p->outputs; o++)
      *packed++ = sum_of_lanes(own[o * stride + stride - 1]);
  }
}

#define DESCRIPTION const Index *settings, const Projection *projections, const Mask *masks

// The three functions that tiles.py calls for a network.
#define EXPORT_NETWORK(name, Network)                                                             \
  extern "C" void name##_needs(DESCRIPTION, Index* needs) {                                       \
    Network network(settings, projections, masks);                                                \
    needs[0] = network.saved, needs[1] = scratch_per_thread(network);                             \
  }                                                                                               \
  extern "C" void name##_forward(DESCRIPTION, const float* x, float* y, Index rows, Lanes* saved, \
                                 Index save, Lanes* scratch, Index threads) {                     \
    forward_tiles(Network(settings, projections, masks), x, y, rows, saved, save, scratch,        \
                  threads);                                                                       \
  }                                                                                               \
  extern "C" void name##_backward(DESCRIPTION, const float* d_y, float* d_x, Index rows,          \
                                  Lanes* saved, Lanes* scratch, float* gradients, Index threads,  \
                                  Index gradient_floats) {                                        \
    backward_tiles(Network(settings, projections, masks), d_y, d_x, rows, saved, scratch,         \
                   gradients, threads, gradient_floats);                                          \
  }

EXPORT_NETWORK(autoint, AutoInt)
EXPORT_NETWORK(cin, CompressedInteractions)
EXPORT_NETWORK(dcap, Dcap)
EXPORT_NETWORK(pairs, PairSums)
