# The study as it was run, with every default filled in. dcap-study writes this file.
format: 1
name: movielens-baselines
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
    layers: 2
    heads: 4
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
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  lr:
    model: lr
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  fm:
    model: fm
    embedding_size: 16
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  afm:
    model: afm
    embedding_size: 16
    dropout: 0.5
    attention_size: 64
    attention_dropout: null
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  hofm:
    model: hofm
    embedding_size: 16
    order: 3
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  nfm:
    model: nfm
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  ipnn:
    model: ipnn
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  opnn:
    model: opnn
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  wide_deep:
    model: wide_deep
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    crosses: []
    cross_encoding: counted
    cross_size: 100000
    cross_min_count: 2
    wide_optimizer: auto
    ftrl_alpha: 0.1
    ftrl_beta: 1.0
    ftrl_l1: 1.0
    ftrl_l2: 1.0
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  dcn:
    model: dcn
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    layers: 2
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  deepfm:
    model: deepfm
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  xdeepfm:
    model: xdeepfm
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    cin_layers: [16, 16]
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  autoint:
    model: autoint
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    layers: 3
    heads: 4
    attention_size: 64
    attention_dropout: 0.0
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  afn:
    model: afn
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    neurons: 800
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  mlp:
    model: mlp
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  dcnv2:
    model: dcnv2
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    layers: 2
    rank: null
    structure: parallel
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  masknet:
    model: masknet
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    blocks: 3
    block_size: 64
    mask_ratio: 2.0
    structure: parallel
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
      patience: 2
      validate_every: 1
      plateau_factor: 1.0
      plateau_patience: 1
      clip_norm: null
      weight_average: 0.0
      sparse_embeddings: false
      precision: float32
  finalmlp:
    model: finalmlp
    embedding_size: 16
    dropout: 0.5
    dense_layers: [100, 100]
    batch_norm: true
    second_layers: [100, 100]
    first_gate_fields: []
    second_gate_fields: []
    gate_size: 64
    fusion_heads: 1
    training:
      optimizer: adam
      learning_rate: 0.001
      weight_decay: 1e-06
      embedding_decay: null
      batch_size: 4096
      max_epochs: 100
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
  trials: 50
  seed: 0
  asha:
    grace_epochs: 4
    reduction_factor: 3
    audit: 0.0
grid:
  rows: layers
  columns: heads
  seeds: 0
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
