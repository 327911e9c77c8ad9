// Takes a batch through a network 16 rows at a time, so that every intermediate stays in cache.
//
// A network is built from its settings, projections and masks, and has
//   inputs, outputs, saved, scratch   its sizes, in lanes; `saved` starts with the inputs
//   forward(row, saved, y, scratch)
//   backward(row, saved, d_y, d_x, scratch, gradients)
#pragma once
#include "matrices.h"

#ifdef __SSE__
// Weight decay drives unused weights towards 0, and arithmetic on subnormal numbers is slow.
struct FlushSubnormals {
  unsigned before = __builtin_ia32_stmxcsr();
  FlushSubnormals() { __builtin_ia32_ldmxcsr(before | 0x8040); }
  ~FlushSubnormals() { __builtin_ia32_ldmxcsr(before); }
};
#else
struct FlushSubnormals {};
#endif

// Hands out consecutive parts of a buffer.
struct Arena {
  Lanes* next;
  Lanes* take(Index count) { return (next += count) - count; }
};

// Lanes past the last row hold 0, so that they add nothing to any gradient.
static void load_tile(const float* matrix, Index rows, Index columns, Index row, Lanes* tile) {
  Index count = minimum(LANES, rows - row);
  if (count < LANES) fill(tile, columns, 0);
  transpose(matrix + row * columns, columns, count, columns, (float*)tile, LANES);
}

static void store_tile(const Lanes* tile, Index rows, Index columns, Index row, float* matrix) {
  transpose((const float*)tile, LANES, columns, minimum(LANES, rows - row), matrix + row * columns,
            columns);
}

// Starts to fetch a tile's rows of a matrix from main memory.
INLINE void prefetch_tile(const float* matrix, Index rows, Index columns, Index row) {
  for (Index at = row * columns; at < minimum(rows, row + LANES) * columns; at += LANES)
    __builtin_prefetch(matrix + at, 0, 2);
}

// The part of `saved` that belongs to the next tile, if there is one.
static Upcoming after(Index tile, Index rows, const Lanes* saved, Index per_tile) {
  const Lanes* next = saved + (tile + 1) * per_tile;
  return {next, (tile + 1) * LANES < rows ? next + per_tile : next};
}

template <class Network>
Index scratch_per_thread(const Network& network) {
  return network.outputs + network.inputs + network.scratch;
}

// Each thread takes a fixed run of the parts, so that a result never depends on timing.
template <class Work>
void for_each_part(Index parts, Index threads, Work work) {
#pragma omp parallel for num_threads(threads) if (threads > 1 && parts > 1)
  for (Index thread = 0; thread < threads; thread++) {
    [[maybe_unused]] FlushSubnormals flush;
    for (Index part = parts * thread / threads; part < parts * (thread + 1) / threads; part++)
      work(thread, part);
  }
}

template <class Work>
void for_each_tile(Index rows, Index threads, Work work) {
  for_each_part(ceil_divide(rows, LANES), threads, work);
}

template <class Network>
void forward_tiles(const Network& network, const float* x, float* y, Index rows, Lanes* saved,
                   bool save, Lanes* scratch, Index threads) {
  for_each_tile(rows, threads, [&](Index thread, Index tile) {
    Arena arena{scratch + thread * scratch_per_thread(network)};
    Lanes* y_tile = arena.take(network.outputs);
    Lanes* own = saved + (save ? tile : thread) * network.saved;
    upcoming = save ? after(tile, rows, saved, network.saved) : Upcoming{};
    load_tile(x, rows, network.inputs, tile * LANES, own);
    prefetch_tile(x, rows, network.inputs, (tile + 1) * LANES);
    prefetch_tile(y, rows, network.outputs, tile * LANES);
    network.forward(tile * LANES, own, y_tile, arena);
    store_tile(y_tile, rows, network.outputs, tile * LANES, y);
  });
}

template <class Network>
void backward_tiles(const Network& network, const float* d_y, float* d_x, Index rows, Lanes* saved,
                    Lanes* scratch, float* gradients, Index threads, Index gradient_floats) {
  for_each_tile(rows, threads, [&](Index thread, Index tile) {
    Arena arena{scratch + thread * scratch_per_thread(network)};
    Lanes *d_y_tile = arena.take(network.outputs), *d_x_tile = arena.take(network.inputs);
    upcoming = after(tile, rows, saved, network.saved);
    load_tile(d_y, rows, network.outputs, tile * LANES, d_y_tile);
    prefetch_tile(d_y, rows, network.outputs, (tile + 1) * LANES);
    prefetch_tile(d_x, rows, network.inputs, tile * LANES);
    network.backward(tile * LANES, saved + tile * network.saved, d_y_tile, d_x_tile, arena,
                     (Lanes*)(gradients + thread * gradient_floats));
    store_tile(d_x_tile, rows, network.inputs, tile * LANES, d_x);
  });
}
