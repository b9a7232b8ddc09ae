name: shop
profile: shop
flags:
  send_anonymous_usage_stats: false
seeds:
  +file_format: delta
models:
  +file_format: delta
  +persist_docs: { relation: true, columns: true }
