//! The command line's grammar.

use std::ffi::OsString;
use std::path::PathBuf;

use bayou_session::plan::Expr;
use bayou_session::{Session, Warehouse, parse_type};
use bayou_types::Result;
use clap::{Args, Parser, Subcommand, ValueEnum};
use tracing::Level;

use crate::cluster::{DriverArguments, Role};
use crate::examples;
use crate::submit::SubmitArguments;

const WAREHOUSE_SETTING: &str = "spark.sql.warehouse.dir";
const DEFAULT_WAREHOUSE: &str = "spark-warehouse";

/// Delta Lake and Spark SQL in one binary.
#[derive(Parser)]
#[command(name = "bayou", version, after_help = examples::BAYOU)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run Spark SQL from -e, a file, standard input, or an interactive prompt
    #[command(after_help = examples::SQL)]
    Sql(SqlArguments),
    /// Run a PySpark script on a private server
    #[command(after_help = examples::RUN)]
    Run(RunArguments),
    /// Serve Spark Connect, and print the URL for clients
    #[command(after_help = examples::SERVE)]
    Serve(ServeArguments),
    /// Show a table's size, layout and history, and the statements worth running on it
    #[command(after_help = examples::INSPECT)]
    Inspect(InspectArguments),
    /// Show the schema changes and the rows that differ between two versions of a table
    #[command(after_help = examples::DIFF)]
    Diff(DiffArguments),
    /// Start a scheduler or an executor, for statements that outgrow one machine
    #[command(subcommand, after_help = examples::CLUSTER)]
    Cluster(Role),
    /// Print the script that lets a shell complete bayou's commands and options
    #[command(after_help = examples::COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub fn log_level(&self) -> Level {
        match self {
            Self::Sql(SqlArguments { engine, .. })
            | Self::Run(RunArguments { engine, .. })
            | Self::Serve(ServeArguments { engine, .. })
            | Self::Inspect(InspectArguments { engine, .. })
            | Self::Diff(DiffArguments { engine, .. }) => engine.process.log_level,
            Self::Cluster(role) => role.log_level(),
            Self::Completions { .. } => Level::WARN,
        }
    }
}

#[derive(Args)]
pub struct InspectArguments {
    /// A table's name, path or URL
    pub table: String,
    /// How to print the report
    #[arg(long, value_enum, default_value_t = ReportFormat::Text)]
    pub format: ReportFormat,
    /// Also write the report as one web page, with charts
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// How many recent operations to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub operations: usize,
    /// Read the whole log and every live file instead, and exit with 1 if any is lost or damaged
    #[arg(long, conflicts_with_all = ["html", "operations"])]
    pub verify: bool,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct DiffArguments {
    /// A table's name, path or URL
    pub table: String,
    /// The version before, by its number or a time
    pub from: String,
    /// The version after
    pub to: String,
    /// The columns that identify a row, so that changed rows can be told from new ones
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    pub key: Vec<String>,
    /// How to print the difference
    #[arg(long, value_enum, default_value_t = DiffFormat::Text)]
    pub format: DiffFormat,
    /// The most rows to print; all are counted [default: 20 in text, else all]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DiffFormat {
    Text,
    Json,
    Csv,
}

#[derive(Args)]
pub struct RunArguments {
    /// A Python script, and then its own arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub script: Vec<OsString>,
    /// Take the script for the name of a module, as python -m does
    #[arg(short)]
    pub module: bool,
    #[command(flatten)]
    pub submit: SubmitArguments,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Args)]
#[command(args_override_self = true)]
pub struct ServeArguments {
    /// The address to listen on; any but loopback needs TLS or --insecure
    #[arg(long, default_value = "127.0.0.1")]
    pub host: String,
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 15002)]
    pub port: u16,
    /// A certificate chain in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Let other machines connect without TLS; the token and all data travel in the clear
    #[arg(long, conflicts_with = "tls_cert")]
    pub insecure: bool,
    /// Stop when standard input ends, as it does when the process that feeds it dies
    #[arg(long)]
    pub until_input_ends: bool,
    /// Send the server's storage credentials even to an endpoint that a client has set
    #[arg(long)]
    pub trust_clients: bool,
    /// Offer Prometheus metrics over HTTP on this port; 0 picks a free one
    #[arg(long, value_name = "PORT")]
    pub metrics_port: Option<u16>,
    /// The address for the metrics, which need no token
    #[arg(long, value_name = "HOST", default_value = "127.0.0.1", requires = "metrics_port")]
    pub metrics_host: String,
    /// How long running statements may go on after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value_t = 25)]
    pub drain_timeout: u32,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Args)]
pub struct SqlArguments {
    /// Statements to run, separated by `;`
    #[arg(short, long, value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    pub execute: Option<String>,
    /// A file of statements to run
    #[arg(short, long)]
    pub file: Option<PathBuf>,
    /// A value for :NAME in the statements: a string, unless a SQL type is given; may be repeated
    #[arg(short, long, value_name = "NAME[:TYPE]=VALUE", value_parser = parameter)]
    pub param: Vec<(String, Expr)>,
    /// How to print results
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Every statement's result, drawn as Spark's show() draws it
    Table,
    /// The last statement's result, under a header line
    Csv,
    /// The last statement's result, one object per line
    Json,
    /// The last statement's result, as an Arrow IPC stream
    Arrow,
}

#[derive(Args)]
pub struct EngineArguments {
    /// The folder or URL of the catalog and of managed tables [default: ./spark-warehouse]
    #[arg(long, value_name = "DIR")]
    warehouse: Option<String>,
    #[command(flatten)]
    process: ProcessArguments,
    #[command(flatten)]
    cluster: DriverArguments,
}

/// What every process that runs plans takes.
#[derive(Args)]
pub struct ProcessArguments {
    /// A session setting, and the value of ${KEY} in SQL; may be repeated
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = setting)]
    #[arg(visible_short_alias = 'd', visible_alias = "hivevar", aliases = ["hiveconf", "define"])]
    conf: Vec<(String, String)>,
    /// Memory for sorts, joins and aggregates, such as 512MB; past it they spill or fail
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_limit: Option<usize>,
    /// What to log on stderr: error, warn, info (each statement and commit) or debug
    #[arg(long, value_name = "LEVEL", default_value = "warn")]
    pub log_level: Level,
}

impl ProcessArguments {
    pub fn warehouse_at(&self, folder: &str) -> Result<Warehouse> {
        Warehouse::open(folder, self.memory_limit)
    }

    pub fn session(&self, warehouse: &Warehouse) -> Result<Session> {
        Session::new(warehouse).configured(&self.settings())
    }

    fn settings(&self) -> Vec<(String, String)> {
        self.conf.iter().filter(|(key, _)| key != WAREHOUSE_SETTING).cloned().collect()
    }
}

impl EngineArguments {
    pub async fn session(&self) -> Result<Session> {
        self.process.session(&self.warehouse().await?)
    }

    pub async fn warehouse(&self) -> Result<Warehouse> {
        let set = self.process.conf.iter().rfind(|(key, _)| key == WAREHOUSE_SETTING);
        let folder = self.warehouse.as_ref().or(set.map(|(_, folder)| folder));
        let folder = folder.map_or(DEFAULT_WAREHOUSE, String::as_str);
        self.cluster.join(self.process.warehouse_at(folder)?).await
    }

    pub fn settings(&self) -> Vec<(String, String)> {
        self.process.settings()
    }

    /// These arguments as another process would be given them.
    pub fn spelled(&self) -> impl Iterator<Item = String> {
        let ProcessArguments { conf, memory_limit, log_level } = &self.process;
        // The other process may start in another folder.
        let whole = |folder: &String| match std::path::absolute(folder) {
            Ok(path) if !folder.contains(":/") => format!("--warehouse={}", path.display()),
            _ => format!("--warehouse={folder}"),
        };
        let warehouse = self.warehouse.iter().map(whole);
        let settings = conf.iter().map(|(key, value)| format!("--conf={key}={value}"));
        let limit = memory_limit.map(|bytes| format!("--memory-limit={bytes}"));
        let own =
            warehouse.chain(settings).chain(limit).chain([format!("--log-level={log_level}")]);
        own.chain(self.cluster.spelled())
    }
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => {
            Ok((key.trim().to_owned(), value.trim().to_owned()))
        }
        _ => Err("write a setting as KEY=VALUE"),
    }
}

fn parameter(text: &str) -> Result<(String, Expr), String> {
    let usage = "write a parameter as NAME=VALUE or NAME:TYPE=VALUE";
    let (head, value) = text.split_once('=').ok_or(usage)?;
    let value = Expr::Literal(value.into());
    let (name, value) = match head.split_once(':') {
        Some((name, data_type)) => {
            let data_type = parse_type(data_type).map_err(|error| format!("{usage}: {error}"))?;
            (name, Expr::Cast { expr: value.into(), data_type, units: None, or_null: false })
        }
        None => (head, value),
    };
    if name.is_empty() { Err(usage.into()) } else { Ok((name.to_owned(), value)) }
}

fn size(text: &str) -> Result<usize, &'static str> {
    bayou_session::parse_size(text)
        .and_then(|bytes| usize::try_from(bytes).ok())
        .filter(|bytes| *bytes > 0)
        .ok_or("write a size as a positive whole number and a unit, such as 512MB or 4GB")
}
