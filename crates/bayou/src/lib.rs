//! Delta Lake and Spark SQL, in your own process.
//!
//! ```
//! use bayou::arrow::array::AsArray;
//! use bayou::arrow::datatypes::Int64Type;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let warehouse = folder.path().to_str().ok_or("not UTF-8")?;
//! let session = bayou::Session::open(warehouse)?;
//! session.set("spark.sql.session.timeZone", "UTC")?;
//! session.sql("CREATE TABLE books (id BIGINT, title STRING) USING delta")?;
//! session.sql_with(
//!     "INSERT INTO books VALUES (:id, :title)",
//!     [("id", 7_i64.into()), ("title", "It's a Wrap".into())],
//! )?;
//!
//! let batches = session.sql("SELECT id, title FROM books")?.collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(batches[0].column(0).as_primitive::<Int64Type>().value(0), 7);
//! assert_eq!(batches[0].column(1).as_string::<i32>().value(0), "It's a Wrap");
//!
//! let refusal = session.sql("SELECT * FROM magazines").err().ok_or("it exists")?;
//! assert_eq!(refusal.class, "TABLE_OR_VIEW_NOT_FOUND");
//! # Ok(())
//! # }
//! ```

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bayou_session::limits::STACK_BYTES;
use bayou_session::plan::Expr;
use bayou_session::{Arguments, Warehouse};
use futures::StreamExt;
use futures::executor::block_on;
use tokio::runtime::{Builder, Runtime};
use tokio::task::unconstrained;

pub use arrow;
pub use bayou_session::Value;
pub use bayou_types::{Error, ErrorKind, Result};

/// A warehouse, with settings, a current database and temporary views of its own.
///
/// Its calls block, and the work runs on the session's threads. Several threads may share one.
pub struct Session {
    session: Arc<bayou_session::Session>,
    /// Taken only to be dropped.
    runtime: Option<Runtime>,
}

/// A statement's result. A query runs as this is read, and stops when it is dropped.
pub struct Rows<'a> {
    schema: SchemaRef,
    rest: Option<bayou_session::Rows>,
    session: &'a Session,
}

impl Session {
    /// `warehouse` is the folder of the catalog and of managed tables. It is made on the first write.
    pub fn open(warehouse: &str) -> Result<Self> {
        let session = Arc::new(bayou_session::Session::new(&Warehouse::open(warehouse, None)?));
        let runtime =
            Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
        Ok(Self { session, runtime: Some(runtime) })
    }

    /// Changes a setting, as `SET key = value` does.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        self.session.set(key, value)
    }

    /// Runs statements up to the first failure, and gives the result of the last. Every change is
    /// committed and durable by the time this returns.
    pub fn sql(&self, script: &str) -> Result<Rows<'_>> {
        self.sql_with(script, [])
    }

    /// As [`Session::sql`], with a value for each `:name`. Values are never read as SQL.
    pub fn sql_with<'p>(
        &self,
        script: &str,
        parameters: impl IntoIterator<Item = (&'p str, Value)>,
    ) -> Result<Rows<'_>> {
        let named = parameters.into_iter().map(|(name, value)| (name.into(), Expr::Literal(value)));
        let arguments = Arguments { named: named.collect(), ..Arguments::default() };
        let (session, script) = (Arc::clone(&self.session), script.to_owned());
        let rows = self.run(async move { session.sql_with(&script, &arguments).await })??;
        Ok(Rows { schema: Arc::clone(rows.schema()), rest: Some(rows), session: self })
    }

    /// Parsing, planning and reading all need the large stacks of the session's threads.
    fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T> {
        let _inside = self.runtime.as_ref().map(Runtime::enter);
        Ok(block_on(unconstrained(tokio::spawn(work)))?)
    }
}

impl Drop for Session {
    /// Tokio refuses to stop a runtime from within another, so a thread of its own does it.
    fn drop(&mut self) {
        let runtime = self.runtime.take();
        let _ = std::thread::spawn(|| drop(runtime)).join();
    }
}

impl Rows<'_> {
    /// A statement without a result has no columns.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.session.run(StreamExt::into_future(self.rest.take()?)) {
            Ok((Some(Ok(batch)), rest)) => {
                self.rest = Some(rest);
                Some(Ok(batch))
            }
            Ok((end, _)) => end,
            Err(error) => Some(Err(error)),
        }
    }
}

impl Drop for Rows<'_> {
    fn drop(&mut self) {
        if let Some(rest) = self.rest.take() {
            let _ = self.session.run(async { drop(rest) });
        }
    }
}
