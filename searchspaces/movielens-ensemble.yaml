# The best model that we can make for MovieLens-1M's five fields: a calibrated blend. The networks were
# chosen on validation for making different mistakes, and nothing is searched.
#   python -m study.run --space movielens-ensemble
data:
  kind: movielens

models:
  dcap:
    {embedding_size: 16, layers: 1, product: kernel, identity_start: 20, dense_layers: [64],
     training: {embedding_decay: 7e-5}}
  dcap-32:
    {model: dcap, embedding_size: 32, layers: 1, product: kernel, identity_start: 16,
     dense_layers: [64], training: {embedding_decay: 6e-5}}
  dcnv2: {embedding_size: 32, layers: 1, dense_layers: [64]}
  masknet: {embedding_size: 32, blocks: 1, mask_ratio: 1, dense_layers: [64]}
  fm: {embedding_size: 32, training: {embedding_decay: 1e-5}}

training:
  max_epochs: 40
  rare_id_dropout: 0         # a random split of MovieLens has almost no new ids to train for

confirm:
  seeds: 3

ensemble: true
