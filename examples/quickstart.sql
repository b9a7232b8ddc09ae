-- Load a CSV file into a Delta table, merge changes into it, and look back in time.
-- Run it from the project's root: bayou sql -f examples/quickstart.sql

CREATE DATABASE IF NOT EXISTS quickstart;
USE quickstart;
DROP TABLE IF EXISTS books;

CREATE TEMPORARY VIEW books_csv USING csv
OPTIONS (path 'examples/books.csv', header 'true', inferSchema 'true');

CREATE TABLE books USING delta AS SELECT * FROM books_csv;

MERGE INTO books AS t
USING (
  VALUES (2, 'The Long Delta', 'novel', 1), (4, 'Tide Tables', 'atlas', 0)
) AS s (id, title, shelf, loans)
ON t.id = s.id
WHEN MATCHED THEN UPDATE SET loans = s.loans
WHEN NOT MATCHED THEN INSERT *;

SELECT * FROM books ORDER BY id;

DESCRIBE HISTORY books;

-- The table as it was before the MERGE.
SELECT * FROM books VERSION AS OF 0 ORDER BY id;
