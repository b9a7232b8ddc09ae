//! Runs operations as SQL, in a session of their own process.

use std::sync::Arc;

use bayou_session::{Session, Warehouse};
use bayou_storage::Location;
use bayou_types::Result;
use itertools::Itertools;

use super::model::{FIRST_ROWS, Kind, MODULUS, Operation, Row};
use super::store::Connection;
use crate::fixture::json_rows;

pub struct Client(Session);

impl Client {
    pub fn new(connection: &Connection) -> Self {
        let (world, store) = (connection.world.clone(), Arc::new(connection.clone()));
        let warehouse =
            Warehouse::at(Location::new(store, "w".into(), "sim://store"), Some(1 << 30));
        let session = Session::new(&warehouse.unwrap().with_clock(move || world.now()));
        // The simulation's ticks are long.
        session.set("bayou.conflicts.rerunSeconds", "1000000").unwrap();
        Self(session)
    }

    pub async fn create(&self, properties: &[(&str, &str)]) -> Result<()> {
        let properties = properties.iter().map(|(key, text)| format!("'{key}'='{text}'")).join(",");
        let rows = FIRST_ROWS.iter().map(|(id, n)| format!("({id}L, {n}L, {})", id % 2)).join(",");
        let statement = format!(
            "CREATE TABLE t USING delta PARTITIONED BY (p) TBLPROPERTIES ({properties}) \
             AS SELECT * FROM VALUES {rows} AS v(id, n, p)"
        );
        self.0.sql(&statement).await.map(drop)
    }

    pub async fn read(&self, version: Option<usize>) -> Result<Vec<Row>> {
        let as_of = version.map(|version| format!("VERSION AS OF {version}")).unwrap_or_default();
        let lines = json_rows(self.0.sql(&format!("SELECT id, n FROM t {as_of}")).await?).await?;
        let row = |line: &String| {
            let row: serde_json::Value = serde_json::from_str(line).unwrap();
            (row["id"].as_i64().unwrap(), row["n"].as_i64().unwrap())
        };
        Ok(lines.iter().map(row).sorted().collect())
    }

    pub async fn write(&self, Operation { tag, kind, id }: Operation) -> Result<()> {
        let (session, p) = (&self.0, id % 2);
        session.set("spark.databricks.delta.commitInfo.userMetadata", &tag.to_string())?;
        session.set("spark.databricks.delta.write.txnVersion", &id.to_string())?;
        match kind {
            Kind::Batch => session.set("spark.databricks.delta.write.txnAppId", "job")?,
            _ => session.reset("spark.databricks.delta.write.txnAppId"),
        }
        let (next, sum) =
            (format!("(t.n * 3 + {tag}) % {MODULUS}"), format!("(sum(n) + {tag}) % {MODULUS}"));
        let statement = match kind {
            Kind::Insert | Kind::Batch => format!("INSERT INTO t VALUES ({id}, {tag}, {p})"),
            Kind::Update => format!("UPDATE t SET n = {next} WHERE id = {id}"),
            Kind::Delete => format!("DELETE FROM t WHERE id = {id}"),
            Kind::Upsert => format!(
                "MERGE INTO t USING (SELECT {id} AS id) s ON t.id = s.id \
                 WHEN MATCHED THEN UPDATE SET n = {next} \
                 WHEN NOT MATCHED THEN INSERT (id, n, p) VALUES ({id}, {tag}, {p})"
            ),
            Kind::Tally if tag % 2 == 0 => {
                format!("UPDATE t SET n = (SELECT {sum} FROM t) WHERE id = {id}")
            }
            // Used twice and with a LIMIT, `a` is evaluated apart from the plan that reads it.
            Kind::Tally => format!(
                "MERGE INTO t USING (WITH a AS (SELECT * FROM t LIMIT 1000) \
                   SELECT {sum} AS n FROM a WHERE EXISTS (SELECT * FROM a)) s \
                 ON t.id = {id} WHEN MATCHED THEN UPDATE SET n = s.n"
            ),
            Kind::Overwrite => {
                format!("INSERT OVERWRITE t PARTITION (p = {p}) VALUES ({id}, {tag})")
            }
            Kind::Optimize => "OPTIMIZE t".into(),
            Kind::Vacuum => "VACUUM t".into(),
            Kind::SetProperty => format!("ALTER TABLE t SET TBLPROPERTIES ('by' = '{tag}')"),
            Kind::Read => panic!("a read is no write"),
        };
        session.sql(&statement).await.map(drop)
    }
}
