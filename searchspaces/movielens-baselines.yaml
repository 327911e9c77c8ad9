# The DCAP paper's Table 2 on MovieLens-1M: DCAP, its 13 baselines and 4 later models, all at the
# paper's settings. Nothing is searched.
#   python -m study.run --space movielens-baselines
data:
  kind: movielens

models:
  dcap:
    <<: &paper {dropout: 0.5, dense_layers: [100, 100]}
    attention_dropout: null
    identity_start: null
    outer_mean: false
  lr:
  fm:
  afm: {dropout: 0.5}
  hofm:
  nfm: *paper
  ipnn: *paper
  opnn: *paper
  wide_deep: *paper          # without crosses, as in the DCAP paper
  dcn: *paper
  deepfm: *paper
  xdeepfm: *paper
  autoint: *paper
  afn: *paper
  mlp: *paper                # this one and the rest are not in the paper
  dcnv2: *paper
  masknet: *paper
  finalmlp: *paper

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
  max_epochs: 100            # the paper gives no cap, and the shallow models learn slowly

calibrate: false             # the paper's Logloss is uncorrected

confirm:
  seeds: 3
  reference: dcap            # every other model is compared with this one
