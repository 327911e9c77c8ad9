# The best model that we can make for MovieLens-1M's five fields: a calibrated blend. The networks were
# chosen on validation for making different mistakes, and nothing is searched.
#   python -m study.run --space movielens-ensemble
data:
  kind: movielens

models:
  dcap:                      # with every setting at its default
  dcap-kernel:
    {model: dcap, embedding_size: 16, layers: 1, product: kernel, identity_start: 20,
     dense_layers: [64], training: {embedding_decay: 6e-5}}
  dcnv2: {embedding_size: 32, layers: 1, dense_layers: [64]}
  masknet: {embedding_size: 32, blocks: 1, mask_ratio: 1, dense_layers: [64]}
  fm: {embedding_size: 32, training: {embedding_decay: 1e-5}}

confirm:
  seeds: 2

ensemble: true
