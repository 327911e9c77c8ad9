# EB-NeRD, the log of a news site: what its past is worth, and the best model for it.
#   python -m study.run --space ebnerd --data 'behaviors_*.parquet'
# The data is at https://recsys.eb.dk/, under its own terms. This is the file that `study.init`
# proposes with `--label article_ids_clicked --set data.past.delay=10m`, but without the grid.
data:
  kind: table
  # path: behaviors_*.parquet
  impressions: {shown: article_ids_inview, clicked: article_ids_clicked, as: article}
  time: impression_time
  request: impression_id
  split: {by: time}
  past:
    keys: [article, user_id, [article, user_id], [article, article_id], [article, device_type]]
    delay: 10m
    history: {of: article, per: user_id, last: 50}
  # `article_id` is the article on whose page the list was shown.
  categorical: [article_id, device_type, article, user_id, is_sso_user, gender, postcode, is_subscriber]
  numeric: [age]
  dates: [impression_time]
  # The times and the scrolling are known only afterwards.
  ignore: [read_time, scroll_percentage, next_read_time, next_scroll_percentage, session_id]

models:
  dcap:
    heads: [1, 2, 4]
    layers: [1, 2]
    embedding_size: [8, 16]
    dropout: {min: 0.1, max: 0.3}
    batch_norm: [true, false]
  lr:
  lightgbm:
    extra_trees: [false, true]
    feature_fraction: [0.4, 1.0]
    min_data_per_group: 20
    bagging_fraction: 0.8
    training: {learning_rate: 0.07, max_epochs: 400, patience: 60}

search:
  trials: 4
grid:
  axes: []
confirm:
  seeds: 2

ensemble: true
