# Beyond the DCAP paper on MovieLens-1M: the same five fields and split, with regularisation, the
# learning rate and weight averaging searched too. movielens-rivals does the same for dcn and mlp.
#   python -m study.run --space movielens-best
name: movielens-best

data:
  kind: movielens

models:
  dcap:                      # the paper's settings, to compare with on the same seeds
  dcap-tuned:
    model: dcap
    embedding_size: [32, 64]
    layers: [1, 2]
    heads: [1, 4]
    dropout: {min: 0.1, max: 0.5}
    attention_dropout: 0.0
    dense_layers: {choice: [[100, 100], [256, 128]]}
    training:
      learning_rate: {min: 2e-3, max: 1e-2, log: true}
      weight_decay: {min: 1e-6, max: 1e-4, log: true}
      embedding_decay: {min: 1e-5, max: 1e-4, log: true}
      weight_average: [0.99, 0.995, 0.998]

search:
  trials: 30
  asha: {grace_epochs: 8, reduction_factor: 2}   # well regularised runs start slowly

confirm:
  seeds: 5
