# The DCAP paper's Table 5 on MovieLens-1M: does multi-head attention matter? And does the authors'
# released model, which differs from their equations, score differently?
#   python -m study.run --space movielens-ablation
name: movielens-ablation

data:
  kind: movielens

models:
  dcap:                      # the paper's equations and settings
  dcap-afm:                  # AFM's attention over pairs, in place of self-attention
    model: dcap
    attention: afm
  dcap-released:
    model: dcap
    product: kernel
    project_values: false
    triangular_mask: true

confirm:
  seeds: 5
  reference: dcap            # every other model is compared with this one
