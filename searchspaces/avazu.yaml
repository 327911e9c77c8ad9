# DCAP on Avazu's mobile advertising log, with the paper's settings: do heads and layers matter?
#   python -m study.run --space avazu --data train.gz
# The data needs an account: https://www.kaggle.com/c/avazu-ctr-prediction
data:
  kind: avazu
  # path: train.gz           # relative to this file, or pass --data; packed or not
  min_count: 4               # values seen fewer times in training become unknown
  # sample: 0.05             # a seeded fraction of the rows, for a quick study
  # split: {by: time}        # test on the latest rows; the paper's split is random, 80/10/10

models:
  dcap:
    heads: [1, 2, 4, 8, 16]  # a list is a choice
    layers: {min: 1, max: 5} # a range
    product: [inner, outer]  # unlike the paper's, our `outer` takes a mean, which keeps it stable
    dropout: 0.2             # this and the rest are the paper's; delete them to get our recipe
    attention_dropout: null
    dense_layers: [100, 100]
    identity_start: null

training:
  learning_rate: 1e-3
  adam_beta1: 0.9
  adam_beta2: 0.999
  weight_decay: 1e-6
  embedding_decay: null
  weight_average: 0
  rare_id_dropout: 0
  cooccurrence_prior: 0
  batch_size: 4096
