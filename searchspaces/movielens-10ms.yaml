# The best model for MovieLens-1M that ranks 500 movies in 10 ms on one thread: a blend of as many
# seeds of these networks as fit into that time.
#   python -m study.run --space movielens-10ms
data:
  kind: movielens

models:
  dcap: {embedding_size: 32, layers: 1, heads: 1}
  dcnv2: {embedding_size: 32, layers: 1}
  ipnn: {embedding_size: 64, dropout: 0.2, dense_layers: [256, 128]}

training: {patience: 3, rare_id_dropout: 0}

confirm:
  seeds: 2

ensemble: true

serving: {latency_ms: 10, candidates: 500}
