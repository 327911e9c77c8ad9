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
    layers: {min: 1, max: 3}
    heads: 4
    attention_dropout: 0.0
    embedding_size: [64, 128]
    dense_layers: {choice: [[256, 128], [512, 256]]}
    dropout: {min: 0.1, max: 0.4}
    training:
      learning_rate: {min: 5e-3, max: 2e-2, log: true}
      weight_decay: {min: 1e-6, max: 2e-5, log: true}
      embedding_decay: {min: 1e-5, max: 5e-5, log: true}
      weight_average: [0.995, 0.998]

search:
  trials: 20
  asha: null                 # the best runs start slowly, so pruning would stop them

confirm:
  seeds: 5
