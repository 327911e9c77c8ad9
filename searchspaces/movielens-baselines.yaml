# The DCAP paper's Table 2 on MovieLens-1M: DCAP, its 13 baselines and 4 later models, all at the
# paper's settings, which are the defaults. Nothing is searched.
#   python -m study.run --space movielens-baselines
name: movielens-baselines

data:
  kind: movielens

models:
  dcap:
  lr:
  fm:
  afm:
  hofm:
  nfm:
  ipnn:
  opnn:
  wide_deep:                 # without crosses, as in the DCAP paper
  dcn:
  deepfm:
  xdeepfm:
  autoint:
  afn:
  mlp:                       # this one and the rest are not in the paper
  dcnv2:
  masknet:
  finalmlp:

training:
  max_epochs: 100            # the paper gives no cap, and the shallow models learn slowly

confirm:
  seeds: 3
  reference: dcap            # every other model is compared with this one
