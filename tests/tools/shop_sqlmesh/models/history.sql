MODEL (name shop.history, kind SCD_TYPE_2_BY_COLUMN (unique_key id, columns [status]));

SELECT id, status FROM shop.orders
