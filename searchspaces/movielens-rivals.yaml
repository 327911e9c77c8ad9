# Is a tuned DCAP still ahead when simpler models are tuned too? dcn and mlp get the ranges, the
# trials and the pruning that DCAP has in movielens-best.
#   python -m study.run --space movielens-rivals
# This study extends that one, so a copy of its run folder as --out saves training DCAP again.
data:
  kind: movielens

models:
  dcap:                      # the paper's settings, to compare with on the same seeds
    dropout: 0.5
    attention_dropout: null
    dense_layers: [100, 100]
    identity_start: null
    outer_mean: false
  mlp-tuned: &ranges
    model: mlp
    embedding_size: [32, 64]
    dropout: {min: 0.1, max: 0.5}
    dense_layers: {choice: [[100, 100], [256, 128]]}
    training:
      learning_rate: {min: 2e-3, max: 1e-2, log: true}
      weight_decay: {min: 1e-6, max: 1e-4, log: true}
      embedding_decay: {min: 1e-5, max: 1e-4, log: true}
      weight_average: [0.99, 0.995, 0.998]
  dcn-tuned:
    <<: *ranges
    model: dcn
    layers: [1, 2]
  dcap-tuned:
    <<: *ranges
    model: dcap
    layers: [1, 2]
    heads: [1, 4]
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
  trials: 30
  stop_early: false          # every tuned model gets the same number of trials
  asha: {grace_epochs: 8, reduction_factor: 2}   # well regularised runs start slowly

grid:
  seeds: 0

confirm:
  seeds: 5
