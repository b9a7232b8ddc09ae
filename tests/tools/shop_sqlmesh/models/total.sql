MODEL (name shop.total, kind FULL);

SELECT count(*) AS orders FROM shop.daily
