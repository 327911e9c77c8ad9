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
    embedding_size: [64, 128]
    dense_layers: {choice: [[256, 128], [512, 256]]}
    dropout: {min: 0.1, max: 0.4}
    training:
      learning_rate: {min: 5e-3, max: 2e-2, log: true}
      weight_decay: {min: 1e-6, max: 2e-5, log: true}
      embedding_decay: {min: 1e-5, max: 5e-5, log: true}
      weight_average: [0.995, 0.998]
  dcn-tuned:
    <<: *ranges
    model: dcn
    layers: {min: 1, max: 3}

search:
  trials: 20
  asha: null

confirm:
  seeds: 5
