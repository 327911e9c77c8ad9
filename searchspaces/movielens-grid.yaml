# The DCAP paper's Tables 3 and 4 and its Figure 6 on MovieLens-1M, with the error bars that they
# lack: every layer × head cell is trained, on more seeds until both axes have a verdict.
#   python -m study.run --space movielens-grid
name: movielens-grid

data:
  kind: movielens

models:
  dcap:
    heads: [1, 2, 4, 8, 16]
    layers: {min: 1, max: 5}
    embedding_size: 64       # the size of the paper's grid; 16 takes about 40% of the time

search:
  trials: 0                  # nothing but the axes varies, so the grid's best cell is confirmed

grid:
  rows: layers
  columns: heads
  seeds: auto
  max_seeds: 3

confirm:
  seeds: 3
