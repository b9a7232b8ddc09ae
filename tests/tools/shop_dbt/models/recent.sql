{{ config(materialized='view') }}
select * from {{ ref('orders') }} where day >= '{{ var("since", "2026-03-01") }}'
