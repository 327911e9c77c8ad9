# A first layer × head grid on MovieLens-1M: one seed in each of 25 cells, at the size and product that
# movielens.yaml finds best. Nothing is searched.
#   python -m study.run --space movielens-quick
name: movielens-quick

data:
  kind: movielens

models:
  dcap:
    heads: [1, 2, 4, 8, 16]
    layers: {min: 1, max: 5}
    embedding_size: 16
    identity_start: 3.0
    dropout: 0.1
    attention_dropout: 0.0
    dense_layers: [128, 64]

training:
  learning_rate: 1e-2
  adam_beta1: 0.5
  adam_beta2: 0.98
  weight_decay: 2e-6
  embedding_decay: 4e-5
  weight_average: 0.998
  max_epochs: 11

search:
  trials: 0

grid:
  rows: layers
  columns: heads
  seeds: auto
  max_seeds: 1               # if an axis stays undecided, run again with --set grid.max_seeds=4

confirm:
  seeds: 2
