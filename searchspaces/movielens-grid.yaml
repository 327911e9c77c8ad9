# The DCAP paper's Tables 3 and 4 and its Figure 6 on MovieLens-1M, with the error bars that they
# lack: every layer × head cell is trained, on more seeds until both axes have a verdict.
#   python -m study.run --space movielens-grid
data:
  kind: movielens

models:
  dcap:
    heads: [1, 2, 4, 8, 16]
    layers: {min: 1, max: 5}
    embedding_size: 64       # the size of the paper's grid; 16 takes about 40% of the time
    dropout: 0.5             # this and the rest are the paper's settings
    attention_dropout: null
    dense_layers: [100, 100]
    identity_start: null
    outer_mean: false

training:                    # the paper's settings
  learning_rate: 1e-3
  adam_beta1: 0.9
  adam_beta2: 0.999
  weight_decay: 1e-6
  embedding_decay: null
  weight_average: 0
  rare_id_dropout: 0
  cooccurrence_prior: 0
  batch_size: 4096

calibrate: false             # the paper's Logloss is uncorrected

search:
  trials: 0                  # nothing but the axes varies, so the grid's best cell is confirmed

grid:
  max_seeds: 3

confirm:
  seeds: 3
