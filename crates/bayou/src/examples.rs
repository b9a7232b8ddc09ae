//! What `--help` ends with.

pub const BAYOU: &str = "\
Examples:
  bayou sql                     Open the shell
  bayou sql -f load.sql         Run a script
  bayou run job.py              Run a PySpark script
  bayou inspect orders          See the state of a table
  bayou diff orders 6 7         See what a load did";

pub const SQL: &str = "\
Examples:
  bayou sql -e \"CREATE TEMPORARY VIEW b USING csv OPTIONS (path 'books.csv', header 'true');
                CREATE TABLE books USING delta AS SELECT * FROM b\"
  bayou sql -e 'SELECT * FROM books' --format csv > copy.csv
  bayou sql -e 'DELETE FROM books WHERE title = :title' --param \"title=It's a Wrap\"
  bayou sql -f nightly.sql --param day:date=2024-03-01";

pub const RUN: &str = "\
Examples:
  bayou run job.py
  bayou run --warehouse /data/warehouse --memory-limit 4GB job.py --day 2024-03-01
  bayou run --py-files helpers.zip --files rates.json -m jobs.nightly";

pub const SERVE: &str = "\
Examples:
  bayou serve
  bayou serve --metrics-port 9464 --log-level info
  bayou serve --host 0.0.0.0 --tls-cert chain.pem --tls-key key.pem";

pub const INSPECT: &str = "\
Examples:
  bayou inspect orders
  bayou inspect /data/orders --html orders.html
  bayou inspect s3://lake/orders --format json
  bayou inspect orders --verify";

pub const DIFF: &str = "\
Examples:
  bayou diff orders 6 7
  bayou diff orders 6 7 --key id --format csv > changes.csv
  bayou diff /data/orders '2024-03-01 00:00' 12";

pub const COMPLETIONS: &str = "\
Examples:
  source <(bayou completions bash)
  bayou completions zsh > ~/.zfunc/_bayou
  bayou completions fish > ~/.config/fish/completions/bayou.fish";

pub const CLUSTER: &str = "\
Examples:
  bayou cluster scheduler
  bayou cluster executor --scheduler http://127.0.0.1:50050
  bayou run --cluster http://127.0.0.1:50050 job.py";
