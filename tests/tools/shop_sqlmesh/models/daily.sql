MODEL (
  name shop.daily,
  kind INCREMENTAL_BY_TIME_RANGE (time_column day),
  audits (not_null(columns := (id)))
);

SELECT id, day FROM shop.orders WHERE day BETWEEN @start_date AND @end_date
