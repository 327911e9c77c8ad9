# DCAP on MovieLens-1M: do heads, layers, embedding size and product matter, and which are best?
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
    dense_layers: [64]       # on five fields, this validates as well as the default, and is quicker

training:
  max_epochs: 60             # so that the slow learners, such as `outer`, are rarely cut off

search:
  trials: 4                  # few, since the grid goes on to try every value of all four
  start:                     # cheap settings, at which the grid is then likely to be held
    - {embedding_size: 16, layers: 1, heads: 1, product: kernel}
    - {embedding_size: 16, layers: 1, heads: 1, product: inner}

grid:
  axes: [layers, heads, embedding_size, product]
  max_seeds: 3               # a round of all 33 cells takes over an hour of one core
