gateways:
  local:
    connection:
      type: spark
      config: { spark.sql.sources.default: delta }
    state_connection: { type: duckdb, database: state.db }
model_defaults: { dialect: spark, start: 2026-03-01, storage_format: delta }
disable_anonymized_analytics: true
