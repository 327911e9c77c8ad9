# A model for MovieLens-1M that must rank 500 movies in 10 ms on one thread: a blend of as many
# seeds of these quick networks as fit into that time.
#   python -m study.run --space movielens-10ms
data:
  kind: movielens

models:
  dcap:
    {embedding_size: 16, layers: 1, product: kernel, identity_start: 20, dense_layers: [64],
     training: {embedding_decay: 6e-5}}
  dcnv2: {embedding_size: 32, layers: 1, dense_layers: [64]}
  fm: {embedding_size: 32, training: {embedding_decay: 1e-5}}

confirm:
  seeds: 2

ensemble: true

serving: {latency_ms: 10, candidates: 500}
