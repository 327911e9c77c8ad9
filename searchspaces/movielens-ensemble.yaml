# The best model that we can make for MovieLens-1M's five fields: a calibrated blend. The networks were
# chosen on validation for making different mistakes, and nothing is searched. It needs the trees extra.
#   python -m study.run --space movielens-ensemble
data:
  kind: movielens

models:
  dcap: {embedding_size: 32, layers: 1, heads: 1}
  dcnv2: {embedding_size: 32, layers: 1}
  masknet: {embedding_size: 32, blocks: 1, mask_ratio: 1, dense_layers: [64]}
  ipnn: {embedding_size: 64, dropout: 0.2, dense_layers: [256, 128]}
  lightgbm:
    training: {learning_rate: 0.1, max_epochs: 1000}
  catboost:
    max_ctr_complexity: 2
    leaf_estimation_iterations: 1
    training: {learning_rate: 0.2, max_epochs: 300}

training: {patience: 3, rare_id_dropout: 0}   # for the networks

confirm:
  seeds: 3

ensemble: true
