{{ config(materialized='incremental', incremental_strategy='append') }}
select id, status from {{ ref('recent') }}
