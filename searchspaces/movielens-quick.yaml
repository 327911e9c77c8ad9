# A first layer × head grid on MovieLens-1M: one seed in each of 25 cells, at the default size and
# product, and for at most 11 epochs. Nothing is searched.
#   python -m study.run --space movielens-quick
data:
  kind: movielens

models:
  dcap:
    heads: [1, 2, 4, 8, 16]
    layers: {min: 1, max: 5}

training:
  max_epochs: 11
  rare_id_dropout: 0         # a random split of MovieLens has almost no new ids to train for
  cooccurrence_prior: 0      # the default gives a higher AUC, but goes on gaining for 30 epochs

search:
  trials: 0

grid:
  max_seeds: 1               # if an axis stays undecided, run again with --set grid.max_seeds=4
