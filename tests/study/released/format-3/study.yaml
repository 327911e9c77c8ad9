# The study as it was run, with every default filled in. dcap-study writes this file.
format: 3
name: released
data:
  format: null
  encoding: utf-8
  separator: null
  quotes: true
  decimal: null
  seed: 0
  split:
    by: time
    column: at
    fractions: [0.8, 0.1, 0.1]
    at: null
    min_positives: 10
    train: null
    validation: null
    test: null
  sample: 1.0
  past:
    keys: [item, [user, topic]]
    delay: 10m
    history:
      of: item
      per: user
      last: 4
  path: ../impressions.csv
  hash_buckets: null
  negative_rate: 1.0
  kind: table
  label: clicked
  impressions:
    shown: shown
    clicked: clicked
    label: null
    as: item
    position: null
  time: at
  join: [{format: null, encoding: utf-8, separator: null, quotes: true, decimal: 
        null, path: ../items.csv, key: item, time: null, date_format: null}, {
        format: null, encoding: utf-8, separator: null, quotes: true, decimal: 
        null, path: ../plans.csv, key: user, time: valid_from, date_format: null},
    {format: null, encoding: utf-8, separator: null, quotes: true, decimal: null,
      path: ../tags.csv, key: item, time: null, date_format: null}]
  positive: null
  group: null
  request: request_id
  weight: null
  categorical: [user, item, topic, plan]
  numeric: [price, tag.count]
  scaled: []
  multi_valued: [tag]
  dates: [at]
  ignore: []
  trusted: []
  min_count: 1
  buckets: 4
  value_separator: '|'
  max_values: 32
  keep_last: []
  date_format: null
  stored_fields: null
models:
  dcap:
    model: dcap
    embedding_size: 2
    dropout: 0.1
    dense_layers: [3]
    batch_norm: true
    layers:
      choice: [1, 2]
    heads:
      choice: [1, 2]
    product: inner
    attention_dropout: 0.0
    project_values: true
    triangular_mask: false
    attention: multi_head
    attention_size: 64
    outer_mean: true
    identity_start: 3.0
    training:
      optimizer: adam
      learning_rate: 0.03
      adam_beta1: 0.5
      adam_beta2: 0.98
      weight_decay: 2e-06
      embedding_decay: 0.0025
      cooccurrence_prior: 2.0
      batch_size: 128
      max_epochs: 3
      patience: 3
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.938
      rare_id_dropout: 0.5
      sparse_embeddings: false
      precision: float32
  din:
    model: din
    embedding_size: 2
    dropout: 0.1
    dense_layers: [3]
    batch_norm: true
    attention_size: 36
    training:
      optimizer: adam
      learning_rate: 0.03
      adam_beta1: 0.5
      adam_beta2: 0.98
      weight_decay: 2e-06
      embedding_decay: 0.0025
      cooccurrence_prior: 2.0
      batch_size: 128
      max_epochs: 3
      patience: 3
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.938
      rare_id_dropout: 0.5
      sparse_embeddings: false
      precision: float32
  lightgbm:
    model: lightgbm
    num_leaves: 4
    min_data_in_leaf: 20
    lambda_l2: 0.0
    feature_fraction: 1.0
    bagging_fraction: 1.0
    extra_trees: false
    min_data_per_group: 100
    cat_smooth: 10.0
    cat_l2: 10.0
    max_cat_threshold: 32
    training:
      learning_rate: 0.3
      max_epochs: 4
      patience: 100
      validate_every: 20
      hide_drifting_ids: true
objective: auc
margin: 0.001
calibrate: true
ensemble: true
search:
  trials: 2
  stop_early: true
  start: []
  seed: 0
  asha:
    grace_epochs: auto
    reduction_factor: 3
    audit: 0.0
grid:
  axes: [layers, heads]
  rows: layers
  columns: heads
  seeds: 1
  max_seeds: 2
  max_values: 5
  retrials: 3
  at: cheapest
  model: null
confirm:
  top: 1
  seeds: 1
  max_seeds: 6
  reference: null
serving:
  latency_ms: null
  candidates: 500
resources:
  cpus_per_trial: null
  gpus_per_trial: null
  max_concurrent: 1
  checkpoint_seconds: 60.0
  retries: 3
tracking:
  mlflow: null
  experiment: null
run:
  version: 0.2.0
  command: run
  dataset:
    rows: 1040
    positives: 414
    splits:
      train:
        rows: 832
        positives: 327
      validation:
        rows: 100
        positives: 41
      test:
        rows: 108
        positives: 46
    fields:
      at.weekday: 4
      at.hour: 25
      user: 13
      item: 48
      topic: 5
      price: 5
      plan: 3
      tag: 6
      tag.count: 4
      past(item): 705
      past(user, topic): 705
      history(item): 48
    fingerprint: aff4f17ba6d5b3af
    past_fields: [past(item), 'past(user, topic)', history(item)]
  code: {}
  environment:
    versions:
      dcap-study: 0.2.0
      python: 3.11.7
      torch: 2.13.0+cpu
      ray: 2.61.0
      optuna: 5.1.0
      numpy: 2.4.6
      duckdb: 2.0.1
      scipy: 1.17.1
    hardware:
      system: Linux x86_64
      cores: '2'
  started: 1798711900.9588902
