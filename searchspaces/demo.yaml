# A whole study in a minute or two on two cores, on generated clicks with planted interactions.
#   python -m study.run --space demo
name: demo

data:
  kind: synthetic

models:
  dcap:
    heads: [1, 2, 4]
    layers: [1, 2, 3]
    embedding_size: [16, 32]
    product: [inner, outer]
    outer_mean: true
    dropout: 0.1
    dense_layers: [32]
    training:
      learning_rate: {min: 7e-3, max: 2e-2, log: true}
  fm:                        # learns pairs of fields, as the clicks were made
  lr:                        # learns no interaction

training:
  learning_rate: 1e-2
  weight_average: 0.98
  batch_size: 512
  max_epochs: 10
  patience: 4                # these models sit on a plateau before they find the interactions

margin: 0.01                 # 3,000 validation rows can't resolve the usual 0.001 AUC

search:
  trials: 18
  stop_early: true           # it ends once more trials are unlikely to gain the margin
  asha: {grace_epochs: auto, reduction_factor: 2}

grid:
  rows: layers
  columns: heads
  seeds: auto                # rounds of seeds are added until both axes have a verdict
  max_seeds: 5
  at: cheapest

confirm: {top: 1, seeds: auto, max_seeds: 3}
