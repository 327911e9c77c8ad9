  # min_count: 5         # categories seen fewer times in training become unknown
  # sample: 0.1          # a seeded fraction of the rows, for a quick study
  # group: user          # the column of users, for per-user AUC
  # weight: w            # the column of row weights
  # negative_rate: 0.1   # the share of the log's negatives that this table holds

models:                  # a list is a choice, {min, max} a range, and a scalar is fixed
  dcap:
    heads: [1, 4]
    layers: [1, 2]
    embedding_size: [8, 16, 32]
    dropout: {min: 0.1, max: 0.3}
    batch_norm: [true, false]
    training:
      learning_rate: {min: 4e-3, max: 2e-2, log: true}
      embedding_decay: {min: 5e-5, max: 3e-3, log: true}
  lr:                    # logistic regression
$trees

search:
  trials: 8              # for each model, at most
  start:                 # tried first; these did well on five public tables
    - {embedding_size: 8, dropout: 0.24, batch_norm: false, learning_rate: 0.016, embedding_decay: 3e-4}
    - {embedding_size: 16, dropout: 0.21, batch_norm: true, learning_rate: 0.011, embedding_decay: 8e-4}
    - {embedding_size: 32, dropout: 0.16, batch_norm: false, learning_rate: 0.012, embedding_decay: 1e-4}

ensemble: true           # blends the finalists, and saves the blend if it beats the winner
