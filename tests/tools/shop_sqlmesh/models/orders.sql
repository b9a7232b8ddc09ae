MODEL (name shop.orders, kind SEED (path '../seeds/orders.csv'), columns (id INT, day DATE, status STRING));
