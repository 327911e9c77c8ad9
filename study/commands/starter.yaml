  # min_count: 5         # categories seen fewer times in training become unknown
  # sample: 0.1          # a seeded fraction of the rows, for a quick study
  # group: user          # the column of users, for per-user AUC
  # weight: w            # the column of row weights
  # negative_rate: 0.1   # the share of the log's negatives that this table holds
  # split: {by: time, column: day}  # or `group`, `order`, `files`; by default random, 80/10/10

models:                  # a list is a choice, {min, max} a range, and a scalar is fixed
  dcap:
    heads: [1, 4]
    layers: [1, 2]
    embedding_size: [8, 16, 32]
    dropout: {min: 0.1, max: 0.3}
    batch_norm: [true, false]
    attention_dropout: 0
    identity_start: 3
  lr:                    # logistic regression
    training: {learning_rate: 0.01, weight_average: 0.98}
$trees

training:                # for the networks
  learning_rate: {min: 4e-3, max: 2e-2, log: true}
  embedding_decay: {min: 5e-5, max: 3e-3, log: true}
  rare_id_dropout: {min: 0.3, max: 5, log: true}  # trains the id that every new value gets
  weight_average: [0.98, 0.99]
  validate_every: 0.5
  max_epochs: 30
  patience: 2            # epochs without a better validation AUC before a trial stops

search:
  trials: 8              # for each model, at most
  stop_early: true       # a longer search ends once more trials are unlikely to gain 0.001 AUC
  asha: {grace_epochs: auto}  # stops the trials that are clearly behind
  start:                 # tried first; these did well on five public tables
    - {model: dcap, embedding_size: 8, dropout: 0.24, batch_norm: false, layers: 1, heads: 1,
       learning_rate: 0.016, embedding_decay: 0.00031, weight_average: 0.99, rare_id_dropout: 1.1}
    - {model: dcap, embedding_size: 16, dropout: 0.21, batch_norm: true, layers: 2, heads: 4,
       learning_rate: 0.011, embedding_decay: 0.00081, weight_average: 0.99, rare_id_dropout: 0.39}
    - {model: dcap, embedding_size: 32, dropout: 0.16, batch_norm: false, layers: 1, heads: 1,
       learning_rate: 0.012, embedding_decay: 9.6e-05, weight_average: 0.98, rare_id_dropout: 0.55}
grid:                    # do layers and heads matter?
  seeds: auto            # every cell gets more seeds until both have a verdict; 0 skips this
  max_seeds: 3
  at: cheapest
confirm:
  seeds: auto            # finalists are retrained on fresh seeds; only these runs see the test rows
  max_seeds: 3
calibrate: true          # corrects each finalist's probabilities on validation
ensemble: true           # blends the finalists, and saves the blend if it beats the winner
