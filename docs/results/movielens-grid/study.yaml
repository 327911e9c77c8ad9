# The study as it was run, with every default filled in. dcap-study writes this file.
format: 1
name: movielens-grid
data:
  seed: 0
  split:
    by: random
    column: null
    fractions: [0.8, 0.1, 0.1]
    train: null
    validation: null
    test: null
  sample: 1.0
  kind: movielens
  path: ../ml-1m
  version: 1m
  genres: false
  year: false
  min_count: 1
models:
  dcap:
    model: dcap
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    layers:
      min: 1
      max: 5
    heads:
      choice: [1, 2, 4, 8, 16]
    product: inner
    attention_dropout: null
    project_values: true
    triangular_mask: false
    attention: multi_head
    attention_size: 64
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 30
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
objective: auc
margin: 0.001
search:
  trials: 0
  seed: 0
  asha:
    grace_epochs: 4
    reduction_factor: 3
    audit: 0.0
grid:
  rows: layers
  columns: heads
  seeds: 3
  model: null
confirm:
  top: 1
  seeds: 3
resources:
  cpus_per_trial: null
  gpus_per_trial: null
  max_concurrent: null
  checkpoint_seconds: 60.0
  retries: 3
run:
  version: 0.1.0
  command: run
  dataset:
    rows: 1000209
    positives: 575281
    fields:
      user: 6041
      movie: 3683
      gender: 3
      age: 8
      occupation: 22
    fingerprint: 5eec80687400021d
  code: {}
  environment:
    versions:
      dcap-study: 0.1.0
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
