# DCAP on MovieLens-1M: do heads and layers matter, and which embedding size and product are best?
#   python -m study.run --space movielens
name: movielens

data:
  kind: movielens
  # path: ml-1m              # relative to this file, or pass --data; without it, downloaded once

models:
  dcap:
    heads: [1, 2, 4, 8, 16]            # a list is a choice; {min: 1, max: 16} tries every count
    layers: {min: 1, max: 5}           # a range; add `log: true` for a log scale
    embedding_size: [16, 32, 64]
    product: [inner, outer, kernel]
    dropout: 0.5                       # a single value is fixed

training:                    # the paper's settings; each can be searched in the same way
  learning_rate: 1e-3
  weight_decay: 1e-6
  batch_size: 4096
  max_epochs: 30
  patience: 2                # epochs without a better validation AUC before a trial stops

search:
  trials: 50                 # the first 25 cover the layer × head cells, then TPE proposes
  seed: 0
  asha: {grace_epochs: 4, reduction_factor: 3}   # the best third goes on at epochs 4 and 12

grid:
  rows: layers
  columns: heads
  seeds: 0                   # 3 or more retrains every cell, and tests whether the cells differ

confirm:
  top: 1
  seeds: 3                   # the winner is retrained on fresh seeds; only these see the test split
