snapshots:
  - name: history
    relation: ref('orders')
    config:
      file_format: delta
      unique_key: id
      strategy: timestamp
      updated_at: updated_at
