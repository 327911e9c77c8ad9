# Is a tuned DCAP still ahead when simpler models are tuned too? dcn and mlp get the ranges and the
# number of trials that DCAP has in movielens-best.
#   python -m study.run --space movielens-rivals
name: movielens-rivals

data:
  kind: movielens

models:
  dcap:                      # the paper's settings
  mlp-tuned: &ranges
    model: mlp
    embedding_size: [32, 64]
    dense_layers: {choice: [[100, 100], [256, 128]]}
    dropout: {min: 0.1, max: 0.5}
    training:
      learning_rate: {min: 2e-3, max: 1e-2, log: true}
      weight_decay: {min: 1e-6, max: 1e-4, log: true}
      embedding_decay: {min: 1e-5, max: 1e-4, log: true}
      weight_average: [0.99, 0.995, 0.998]
  dcn-tuned:
    <<: *ranges
    model: dcn
    layers: [1, 2]

search:
  trials: 30
  asha: null                 # these models are cheap, and pruning could only hurt them

confirm:
  seeds: 5
