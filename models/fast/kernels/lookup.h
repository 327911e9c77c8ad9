// The passes of lookup.py. Field f has slots[f] columns of ids; null shares are all 1.
#pragma once
#include "lanes.h"

INLINE void add_row(float share, const float* __restrict from, Index size, float* __restrict to) {
  for (Index c = 0; c < size; c++) to[c] += share * from[c];
}

extern "C" {

// Returns 0 if an id lies outside the table.
Index gather(const float* table, Index table_rows, const Index* ids, const float* shares,
             const Index* slots, float* __restrict sums, Index rows, Index fields, Index size) {
  for (Index r = 0, at = 0; r < rows; r++)
    for (Index f = 0; f < fields; f++, sums += size)
      for (Index slot = 0; slot < slots[f]; slot++, at++) {
        if (ids[at] < 0 || ids[at] >= table_rows) return 0;
        const float *vector = table + ids[at] * size, share = shares ? shares[at] : 1;
        if (slot) add_row(share, vector, size, sums);
        else for (Index c = 0; c < size; c++) sums[c] = share * vector[c];
      }
  return 1;
}

void scatter(float* d_table, const Index* ids, const float* shares, const Index* slots,
             const float* d_sums, Index rows, Index fields, Index size) {
  for (Index r = 0, at = 0; r < rows; r++)
    for (Index f = 0; f < fields; f++, d_sums += size)
      for (Index slot = 0; slot < slots[f]; slot++, at++)
        add_row(shares ? shares[at] : 1, d_sums, size, d_table + ids[at] * size);
}
}
