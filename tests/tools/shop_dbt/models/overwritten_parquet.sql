{{ config(materialized='incremental', incremental_strategy='insert_overwrite', partition_by='day',
          file_format='parquet', persist_docs={}) }}
select id, status, day from {{ ref('recent') }}
