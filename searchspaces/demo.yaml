# A whole study in about two minutes on two cores, on generated clicks with planted interactions.
#   python -m study.run --space demo
name: demo

data:
  kind: synthetic

models:
  dcap:
    heads: [1, 2, 4]
    layers: [1, 2, 3]
    embedding_size: [8, 16]
    product: [inner, outer]
    dropout: 0.1
    training:
      learning_rate: {min: 5e-3, max: 2e-2, log: true}
  fm:                        # learns pairs of fields, as the clicks were made
  lr:                        # learns no interaction

training:
  learning_rate: 1e-2
  batch_size: 512
  max_epochs: 10
  patience: 4                # these models sit on a plateau before they find the interactions

search:
  trials: 16
  asha: {grace_epochs: 5, reduction_factor: 2}

grid: {rows: layers, columns: heads, seeds: 5}   # every cell on the same five seeds

confirm: {top: 1, seeds: 3}
