# A whole study in a minute or two on two cores, on generated clicks with planted interactions.
#   python -m study.run --space demo
data:
  kind: synthetic

models:
  dcap:
    heads: [1, 2, 4]
    layers: [1, 2, 3]
    embedding_size: [16, 32]
    product: [inner, outer]
    dense_layers: [32]
  fm:                        # learns pairs of fields, as the clicks were made
  lr:                        # learns no interaction

training:
  batch_size: 512
  max_epochs: 10
  patience: 4                # these models sit on a plateau before they find the interactions

margin: 0.01                 # 3,000 validation rows can't resolve the usual 0.001 AUC

search:
  trials: 18
