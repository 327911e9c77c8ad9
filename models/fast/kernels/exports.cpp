// The library that compiler.py builds. It depends on neither torch nor Python.
#include "activation.h"
#include "autoint.h"
#include "cin.h"
#include "dcap.h"
#include "lookup.h"
#include "neurons.h"
#include "pairs.h"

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
