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
    outer_mean: true                   # a single value is fixed; this one keeps `outer` stable
    identity_start: 3.0                # attention starts by passing each field on, which learns faster
    dropout: 0.1
    attention_dropout: 0.0
    dense_layers: [128, 64]            # this list is one value; {choice: [...]} would search it

training:                    # each of these can be searched in the same way
  learning_rate: 1e-2
  adam_beta1: 0.5
  adam_beta2: 0.98
  weight_decay: 2e-6
  embedding_decay: 4e-5
  weight_average: 0.998
  batch_size: 4096
  max_epochs: 11
  patience: 2                # epochs without a better validation AUC before a trial stops

search:
  trials: 50
  stop_early: true           # it ends once more trials are unlikely to gain the margin
  seed: 0
  asha: {grace_epochs: auto, reduction_factor: 3}   # stops the trials that are clearly behind

grid:
  rows: layers
  columns: heads
  seeds: auto                # rounds of seeds are added until both axes have a verdict
  max_seeds: 4
  at: cheapest               # the cheapest settings that the search found within the margin

confirm:                     # finalists are retrained on fresh seeds; only these see the test split
  top: 1
  seeds: auto                # two each, and more for any that are still in doubt
  max_seeds: 4
