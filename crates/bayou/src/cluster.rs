//! `bayou cluster`, and the `--cluster` of the other commands.

use std::num::NonZeroU16;
use std::path::PathBuf;

use bayou_types::Result;
use clap::{Args, Subcommand};
use tracing::Level;

pub use self::running::run;
use crate::arguments::ProcessArguments;
use crate::examples;

#[derive(Subcommand)]
pub enum Role {
    /// Take jobs from drivers and hand their tasks to executors, and print the URL for both
    #[command(after_help = examples::CLUSTER)]
    Scheduler(SchedulerArguments),
    /// Run a scheduler's tasks, with this process's own storage credentials
    #[command(after_help = examples::CLUSTER)]
    Executor(ExecutorArguments),
}

#[derive(Args)]
pub struct SchedulerArguments {
    /// The address to listen on; any but loopback needs TLS or --insecure
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 50050)]
    port: u16,
    #[command(flatten)]
    security: SecurityArguments,
    /// What to log on stderr: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "warn")]
    log_level: Level,
}

#[derive(Args)]
pub struct ExecutorArguments {
    /// The URL that the scheduler printed
    #[arg(long, value_name = "URL")]
    scheduler: String,
    /// The name or address by which others reach this machine; any but loopback needs TLS or --insecure
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// How many tasks to run at once [default: one for each core]
    #[arg(long, value_name = "N")]
    cores: Option<NonZeroU16>,
    #[command(flatten)]
    security: SecurityArguments,
    #[command(flatten)]
    process: ProcessArguments,
}

#[derive(Args)]
struct SecurityArguments {
    /// This process's certificate chain in PEM form
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "tls_ca"])]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key in PEM form
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The authority, in PEM form, that must have signed every peer's certificate
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
    /// Use the network without TLS; anyone on it can read the data and run jobs
    #[arg(long, conflicts_with = "tls_cert")]
    insecure: bool,
}

/// The same as [`SecurityArguments`], under names that `serve` does not use for its own port.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct DriverArguments {
    /// Run statements on the cluster whose scheduler printed this URL
    #[arg(long, value_name = "URL")]
    cluster: Option<String>,
    /// The certificate chain, in PEM form, to show to the cluster
    #[arg(long, value_name = "FILE", requires_all = ["cluster", "cluster_tls_key", "cluster_tls_ca"])]
    cluster_tls_cert: Option<PathBuf>,
    /// That certificate's private key in PEM form
    #[arg(long, value_name = "FILE", requires = "cluster_tls_cert")]
    cluster_tls_key: Option<PathBuf>,
    /// The authority, in PEM form, that must have signed the cluster's certificates
    #[arg(long, value_name = "FILE", requires = "cluster_tls_cert")]
    cluster_tls_ca: Option<PathBuf>,
    /// Reach a cluster on other machines without TLS; plans and rows travel in the clear
    #[arg(long, requires = "cluster", conflicts_with = "cluster_tls_cert")]
    cluster_insecure: bool,
}

impl Role {
    pub fn log_level(&self) -> Level {
        match self {
            Self::Scheduler(arguments) => arguments.log_level,
            Self::Executor(arguments) => arguments.process.log_level,
        }
    }
}

impl DriverArguments {
    /// These arguments as another process would be given them.
    pub fn spelled(&self) -> Vec<String> {
        let files = [
            ("cert", &self.cluster_tls_cert),
            ("key", &self.cluster_tls_key),
            ("ca", &self.cluster_tls_ca),
        ];
        let files = files.into_iter().filter_map(|(name, file)| {
            Some(format!("--cluster-tls-{name}={}", file.as_ref()?.display()))
        });
        let url = self.cluster.iter().map(|url| format!("--cluster={url}"));
        url.chain(files).chain(self.cluster_insecure.then(|| "--cluster-insecure".into())).collect()
    }
}

#[cfg(feature = "cluster")]
mod running {
    use bayou_cluster::{Executor, Scheduler, Security, Tls};
    use bayou_session::Warehouse;
    use tokio::signal::unix::{SignalKind, signal};

    use super::*;
    use crate::output::Stdout;
    use crate::serve::read;

    pub async fn run(role: Role) -> Result<()> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let stop = async {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        };
        let announce = |role, url: &str| {
            Stdout::default().write(format!("The {role} is listening at {url}\n"))
        };
        match role {
            Role::Scheduler(SchedulerArguments { host, port, security, .. }) => {
                let scheduler = Scheduler::bind(&host, port, &security.read()?).await?;
                announce("scheduler", scheduler.url())?;
                tokio::select! {
                    failure = scheduler.run() => failure,
                    () = stop => Ok(()),
                }
            }
            Role::Executor(ExecutorArguments {
                scheduler,
                host,
                port,
                cores,
                security,
                process,
            }) => {
                let session = process.session(&process.warehouse_at(".")?)?;
                let executor = Executor::bind(&scheduler, &host, port, security.read()?).await?;
                let cores = cores.map_or(std::thread::available_parallelism()?, Into::into);
                executor.run(&session, cores.get(), |url| announce("executor", url), stop).await
            }
        }
    }

    impl SecurityArguments {
        fn read(&self) -> Result<Security> {
            Ok(match (&self.tls_cert, &self.tls_key, &self.tls_ca) {
                (Some(certificate), Some(key), Some(authority)) => Security::Tls(Tls {
                    certificate: read(certificate)?,
                    key: read(key)?,
                    authority: read(authority)?,
                }),
                _ if self.insecure => Security::Insecure,
                _ => Security::Loopback,
            })
        }
    }

    impl DriverArguments {
        pub async fn join(&self, warehouse: Warehouse) -> Result<Warehouse> {
            let Some(url) = &self.cluster else { return Ok(warehouse) };
            let security = SecurityArguments {
                tls_cert: self.cluster_tls_cert.clone(),
                tls_key: self.cluster_tls_key.clone(),
                tls_ca: self.cluster_tls_ca.clone(),
                insecure: self.cluster_insecure,
            };
            Ok(warehouse.on_cluster(bayou_cluster::connect(url, security.read()?).await?))
        }
    }
}

#[cfg(not(feature = "cluster"))]
mod running {
    use bayou_session::Warehouse;
    use bayou_types::Error;

    use super::*;

    fn left_out() -> Error {
        let message = "This bayou was built without cluster mode. Install the wheel, or build it \
                       with --features cluster.";
        Error::unsupported("UNSUPPORTED_FEATURE.CLUSTER", message)
    }

    pub async fn run(_: Role) -> Result<()> {
        Err(left_out())
    }

    impl DriverArguments {
        pub async fn join(&self, warehouse: Warehouse) -> Result<Warehouse> {
            self.cluster.as_ref().map_or(Ok(warehouse), |_| Err(left_out()))
        }
    }
}
