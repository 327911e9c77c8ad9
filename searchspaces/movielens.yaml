# DCAP on MovieLens-1M: do heads and layers matter, and which embedding size and product are best?
#   python -m study.run --space movielens
data:
  kind: movielens
  # path: ml-1m              # relative to this file, or pass --data; without it, downloaded once

models:
  dcap:
    heads: [1, 2, 4, 8, 16]  # a list is a choice; {min: 1, max: 16} tries every count
    layers: {min: 1, max: 5} # a range; add `log: true` for a log scale
    embedding_size: [16, 32, 64]
    product: [inner, outer, kernel]

training:                    # a single value is fixed; these can be searched in the same way
  max_epochs: 11             # this bounds the study's time
  rare_id_dropout: 0         # a random split of MovieLens has almost no new ids to train for
