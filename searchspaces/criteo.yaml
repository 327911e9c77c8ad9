# DCAP on Criteo's display advertising log, with the paper's settings: do heads and layers matter?
#   python -m study.run --space criteo --data train.txt
# The data needs an account: https://www.kaggle.com/c/criteo-display-ad-challenge
name: criteo

data:
  kind: criteo
  # path: train.txt          # relative to this file, or pass --data; also a folder, a glob or .gz
  min_count: 10              # values seen fewer times in training become unknown
  # sample: 0.05             # a seeded fraction of the rows, for a quick study
  # split: {by: time}        # test on the latest rows; the paper's split is random, 80/10/10

models:
  dcap:
    heads: [1, 2, 4, 8, 16]            # a list is a choice
    layers: {min: 1, max: 5}           # a range
    embedding_size: 16                 # a single value is fixed
    product: [inner, outer]
    outer_mean: true                   # keeps `outer` stable in deep models
    dropout: 0.2

training:
  learning_rate: 1e-3
  weight_decay: 1e-6
  batch_size: 4096           # on fewer than a million rows, take 256: an epoch needs enough steps
  # On this much data AUC peaks within two epochs, so everything below counts fractions of one.
  validate_every: 0.25
  patience: 0.5              # two validations without a better AUC stop a trial
  max_epochs: 3

search:
  trials: 50
  stop_early: true           # it ends once more trials are unlikely to gain the margin
  seed: 0
  asha: {grace_epochs: auto, reduction_factor: 3}   # stops the trials that are clearly behind

grid:
  rows: layers
  columns: heads
  seeds: auto                # rounds of seeds are added until both axes have a verdict
  max_seeds: 4
  at: cheapest               # the cheapest settings that the search found within the margin

confirm:                     # finalists are retrained on fresh seeds; only these see the test split
  top: 1
  seeds: auto                # two each, and more for any that are still in doubt
  max_seeds: 4
