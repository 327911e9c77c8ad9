# The best model that we can make for MovieLens-1M's five fields: a calibrated blend. The networks were
# chosen on validation for making different mistakes, and nothing is searched. It needs the trees extra.
#   python -m study.run --space movielens-ensemble
name: movielens-ensemble

data:
  kind: movielens

models:
  dcap:
    embedding_size: 32
    layers: 1
    heads: 1
    identity_start: 3.0
    dropout: 0.1
    attention_dropout: 0.0
    dense_layers: [128, 64]
  dcnv2:
    embedding_size: 32
    layers: 1
    dropout: 0.1
    dense_layers: [128, 64]
  masknet:
    embedding_size: 32
    blocks: 1
    mask_ratio: 1
    dropout: 0.1
    dense_layers: [64]
  ipnn:
    embedding_size: 64
    dropout: 0.2
    dense_layers: [256, 128]
  lightgbm:
    training: {learning_rate: 0.1, max_epochs: 1000}
  catboost:
    max_ctr_complexity: 2
    leaf_estimation_iterations: 1
    training: {learning_rate: 0.2, max_epochs: 300}

training:                    # for the networks
  learning_rate: 1e-2
  adam_beta1: 0.5
  adam_beta2: 0.98
  weight_decay: 2e-6
  embedding_decay: 4e-5
  weight_average: 0.998
  max_epochs: 30
  patience: 3

confirm:
  seeds: 3

calibrate: true
ensemble: true
