  # min_count: 5         # categories seen fewer times in training become unknown
  # sample: 0.1          # a seeded fraction of the rows, for a quick study
  # group: user          # the column of users, for per-user AUC
  # weight: w            # the column of row weights
  # negative_rate: 0.1   # the share of the log's negatives that this table holds

models:                  # a list is a choice, {min, max} a range, and a scalar is fixed
  dcap:
    heads: [1, 2, 4]
    layers: [1, 2]
    embedding_size: $sizes
    dropout: {min: 0.1, max: 0.3}
    batch_norm: [true, false]
  lr:                    # logistic regression
$trees

search:
  trials: $trials              # for each model, at most
confirm:
  $seeds

ensemble: true           # blends the finalists, and saves the blend if it beats the winner
