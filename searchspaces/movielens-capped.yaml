# Do heads and layers matter on MovieLens-1M? A longer search than in movielens.yaml, but with each
# trial capped at 11 epochs, which is too few for a fair verdict on embedding size or product.
#   python -m study.run --space movielens-capped
data:
  kind: movielens

models:
  dcap:
    heads: [1, 2, 4, 8, 16]
    layers: {min: 1, max: 5}
    embedding_size: [16, 32, 64]
    product: [inner, outer, kernel]

training:
  max_epochs: 11
  rare_id_dropout: 0         # a random split of MovieLens has almost no new ids to train for

grid:
  axes: [layers, heads]
