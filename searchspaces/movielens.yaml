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
    dropout: 0.2                       # a single value is fixed
    attention_dropout: 0.0
    dense_layers: [256, 128]           # this list is one value; {choice: [...]} would search it

training:                    # near the best of movielens-best; each can be searched in the same way
  learning_rate: 8e-3
  weight_decay: 5e-6
  embedding_decay: 2e-5
  weight_average: 0.998
  batch_size: 4096
  max_epochs: 20
  patience: 2                # epochs without a better validation AUC before a trial stops

search:
  trials: 50                 # the first 25 cover the layer × head cells, then TPE proposes
  seed: 0
  asha: {grace_epochs: 8, reduction_factor: 3}   # the best third goes on after epoch 8

grid:
  rows: layers
  columns: heads
  seeds: 0                   # 3 or more retrains every cell, and tests whether the cells differ

confirm:
  top: 1
  seeds: 3                   # the winner is retrained on fresh seeds; only these see the test split
