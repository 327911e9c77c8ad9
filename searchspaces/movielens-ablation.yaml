# The DCAP paper's Table 5 on MovieLens-1M: does multi-head attention matter? And does the authors'
# released model, which differs from their equations, score differently?
#   python -m study.run --space movielens-ablation
data:
  kind: movielens

models:
  dcap: &paper               # the paper's equations and settings
    dropout: 0.5
    attention_dropout: null
    dense_layers: [100, 100]
    identity_start: null
    outer_mean: false
  dcap-afm:                  # AFM's attention over pairs, in place of self-attention
    <<: *paper
    model: dcap
    attention: afm
  dcap-released:
    <<: *paper
    model: dcap
    product: kernel
    project_values: false
    triangular_mask: true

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

confirm:
  seeds: 5
  reference: dcap            # every other model is compared with this one
