# A whole study in a minute or two on two cores, on generated clicks with planted interactions.
#   python -m study.run --space demo
data:
  kind: synthetic

models:
  dcap:
    heads: [1, 2, 4]
    layers: [1, 2, 3]
    embedding_size: [1, 8, 16]   # one number per id can't hold the planted tastes
    product: [inner, outer]
    dense_layers: [32]
  lr:                            # learns no interaction

training:
  batch_size: 512
  max_epochs: 20
  patience: 3                    # these models sit on a plateau before they find the interactions

margin: 0.01                     # 3,000 validation rows can't resolve the usual 0.001 AUC

search:
  trials: 14
