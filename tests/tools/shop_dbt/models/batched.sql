{{ config(materialized='incremental', incremental_strategy='microbatch', partition_by='day',
          event_time='day', batch_size='day', begin='2026-03-01') }}
select id, status, day from {{ ref('orders') }}
