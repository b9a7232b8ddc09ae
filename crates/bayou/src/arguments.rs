//! The command line's grammar.

use std::ffi::OsString;
use std::path::PathBuf;

use bayou_session::{Result, Session, Warehouse};
use clap::{Args, Parser, Subcommand, ValueEnum};

const WAREHOUSE_SETTING: &str = "spark.sql.warehouse.dir";
const DEFAULT_WAREHOUSE: &str = "spark-warehouse";

/// Delta Lake and Spark SQL in one binary.
#[derive(Parser)]
#[command(name = "bayou", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run Spark SQL from -e, a file, standard input, or an interactive prompt
    Sql(SqlArguments),
    /// Run a PySpark script on a private server
    Run(RunArguments),
    /// Serve Spark Connect, and print the URL for clients
    Serve(ServeArguments),
}

#[derive(Args)]
pub struct RunArguments {
    /// A Python script, and then its own arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub script: Vec<OsString>,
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
    /// The folder of the catalog and of managed tables [default: ./spark-warehouse]
    #[arg(long, value_name = "DIR")]
    warehouse: Option<String>,
    /// A session setting; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    conf: Vec<(String, String)>,
    /// Memory for sorts, joins and aggregates, such as 512MB; past it they spill or fail
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_limit: Option<usize>,
}

impl EngineArguments {
    pub fn session(&self) -> Result<Session> {
        Session::new(&self.warehouse()?).configured(&self.settings())
    }

    pub fn warehouse(&self) -> Result<Warehouse> {
        let set = self.conf.iter().rfind(|(key, _)| key == WAREHOUSE_SETTING);
        let folder = self.warehouse.as_ref().or(set.map(|(_, folder)| folder));
        Warehouse::open(folder.map_or(DEFAULT_WAREHOUSE, String::as_str), self.memory_limit)
    }

    pub fn settings(&self) -> Vec<(String, String)> {
        self.conf.iter().filter(|(key, _)| key != WAREHOUSE_SETTING).cloned().collect()
    }

    /// These arguments as another process would be given them.
    pub fn spelled(&self) -> impl Iterator<Item = String> {
        let warehouse = self.warehouse.iter().map(|folder| format!("--warehouse={folder}"));
        let settings = self.conf.iter().map(|(key, value)| format!("--conf={key}={value}"));
        let limit = self.memory_limit.map(|bytes| format!("--memory-limit={bytes}"));
        warehouse.chain(settings).chain(limit)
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

fn size(text: &str) -> Result<usize, &'static str> {
    bayou_session::parse_size(text)
        .and_then(|bytes| usize::try_from(bytes).ok())
        .filter(|bytes| *bytes > 0)
        .ok_or("write a size as a positive whole number and a unit, such as 512MB or 4GB")
}
