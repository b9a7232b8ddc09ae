//! The flags of `spark-submit`. As there, each is another way to give a setting.

use std::path::PathBuf;

use bayou_types::{Error, Result};
use clap::Args;

/// Words in the names of the packages and jars whose work is built in.
const BUILT_IN: [&str; 12] = [
    "aws-java-sdk",
    "awssdk",
    "azure-storage",
    "bundle-2",
    "delta-contribs",
    "delta-core",
    "delta-spark",
    "delta-storage",
    "gcs-connector",
    "hadoop-aws",
    "hadoop-azure",
    "hadoop-cloud",
];

#[derive(Args)]
#[command(next_help_heading = "As for spark-submit")]
pub struct SubmitArguments {
    /// The application's name
    #[arg(long)]
    name: Option<String>,
    /// Python files and zips that the script and its functions can import
    #[arg(long, value_name = "FILE,...")]
    py_files: Option<String>,
    /// Files for SparkFiles.get
    #[arg(long, value_name = "FILE,...")]
    files: Option<String>,
    /// Settings, one to a line, which --conf overrides
    #[arg(long, value_name = "FILE")]
    properties_file: Option<PathBuf>,
    /// Accepted for Delta and the cloud stores, which are built in
    #[arg(long, visible_alias = "jars", value_name = "NAME,...", value_delimiter = ',')]
    packages: Vec<String>,
    /// Accepted, as are the flags for deploying and for sizing a JVM. The job runs here
    #[arg(long, value_name = "URL")]
    master: Option<String>,
    #[arg(long = "deploy-mode", hide = true, aliases = [
        "driver-cores", "driver-java-options", "driver-memory", "exclude-packages",
        "executor-cores", "executor-memory", "num-executors", "queue", "repositories",
        "total-executor-cores",
    ], allow_hyphen_values = true)]
    for_the_jvm: Vec<String>,
}

impl SubmitArguments {
    pub fn settings(self) -> Result<impl Iterator<Item = (String, String)>> {
        let is_built_in = |name: &&String| {
            BUILT_IN.iter().any(|word| name.contains(word)) && !name.contains("dynamodb")
        };
        if let Some(name) = self.packages.iter().find(|name| !is_built_in(name)) {
            let message = format!(
                "{name} needs a JVM. Of Spark's packages, bayou has those for Delta, S3, Azure and \
                 Google Cloud Storage built in."
            );
            return Err(Error::unsupported("UNSUPPORTED_FEATURE.PACKAGE", message));
        }
        let file = self.properties_file.map(|file| crate::serve::read(&file)).transpose()?;
        let listed = properties(&String::from_utf8_lossy(&file.unwrap_or_default()))?;
        let flags = [
            ("spark.app.name", self.name),
            ("spark.submit.pyFiles", self.py_files),
            ("spark.files", self.files),
            ("spark.master", self.master),
        ];
        let flags = flags.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
        Ok(listed.into_iter().chain(flags))
    }
}

/// Each line is a key and a value, with spaces, `=` or `:` between them. One that ends in a
/// backslash goes on in the next.
fn properties(text: &str) -> Result<Vec<(String, String)>> {
    let lines = text.split(['\r', '\n']).map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with(['#', '!']));
    let text = lines.collect::<Vec<_>>().join("\n").replace("\\\n", "");
    let setting = |line: &str| {
        let (key, rest) = line.split_at(line.find([' ', '\t', '=', ':']).unwrap_or(line.len()));
        if line.contains('\\') {
            let message = format!("{key} has a backslash escape. Give it with --conf instead.");
            return Err(Error::unsupported("UNSUPPORTED_FEATURE", message));
        }
        let rest = rest.trim_start();
        Ok((key.to_owned(), rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start().to_owned()))
    };
    text.lines().map(setting).collect()
}
