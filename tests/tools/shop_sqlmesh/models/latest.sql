MODEL (name shop.latest, kind INCREMENTAL_BY_UNIQUE_KEY (unique_key status));

SELECT status, max(id) AS id FROM shop.daily JOIN shop.orders USING (id) GROUP BY status
