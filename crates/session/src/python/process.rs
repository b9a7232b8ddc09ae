//! A Python process that runs modules which the binary carries, and the frames sent to and from it.
//!
//! Its standard input is a socket that carries the frames both ways, and its standard output is our
//! standard error, so nothing that it prints can be taken for a frame or a result. It is killed
//! when dropped, and ends by itself if the server dies. `channel.py` is the other end.

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::{env, io};

use bytes::Bytes;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufStream};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use super::carried::{Module, python};
use crate::limits::WORKER_EXIT_WAIT;
use crate::{Error, Result, python_module};

/// The class of an exception in the user's code. Its message is the traceback.
pub const EXCEPTION: &str = "PYTHON_EXCEPTION";

const CHANNEL: Module = python_module!("worker"."channel");

/// Holds a traceback.
const FAILED: u8 = b'X';

pub struct Process {
    child: Child,
    socket: BufStream<UnixStream>,
    program: PathBuf,
    version: String,
}

impl Process {
    /// Calls `serve(channel)` of the first module, which may import the others.
    pub async fn start(modules: &[Module]) -> Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let program = interpreter();
        let served = modules.first().map_or("", |(name, _)| name);
        let main = format!("from bayou.worker.channel import start; start('{served}')");
        let child = Command::from(python(&program, &[&[CHANNEL], modules].concat(), &main))
            .env("PYTHONUNBUFFERED", "1")
            // As in Spark, so that `hash` of a string is the same in every worker.
            .env("PYTHONHASHSEED", env::var_os("PYTHONHASHSEED").unwrap_or("0".into()))
            .env_remove("SPARK_CONNECT_AUTHENTICATE_TOKEN")
            .stdin(OwnedFd::from(theirs))
            .stdout(io::stderr())
            .kill_on_drop(true)
            .spawn();
        let unusable = |cause: &dyn std::fmt::Display| {
            let message = format!(
                "Cannot run functions with {}: {cause}. Start the server with PYSPARK_PYTHON \
                 naming a Python that has the client's version and packages.",
                program.display()
            );
            Error::storage("PYTHON_NOT_FOUND", message)
        };
        let child = child.map_err(|cause| unusable(&cause))?;
        let socket = BufStream::new(UnixStream::from_std(ours)?);
        let mut process = Self { child, socket, program: program.clone(), version: String::new() };
        let (_, version) = process.receive().await.map_err(|error| unusable(&error.message))?;
        process.version = String::from_utf8_lossy(&version).into_owned();
        Ok(process)
    }

    /// Fails unless it can run what a client of this version, such as `3.11`, has pickled.
    pub fn check_version(&self, client: &str) -> Result<()> {
        if client == self.version {
            return Ok(());
        }
        let message = format!(
            "The client runs Python {client}, and the server's {} is Python {}. Start the server \
             with PYSPARK_PYTHON naming a Python {client}.",
            self.program.display(),
            self.version
        );
        Err(Error::invalid("PYTHON_VERSION_MISMATCH", message))
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// A frame is a tag, a length of eight bytes, and the body.
    pub async fn send(&mut self, tag: u8, body: &[u8]) -> Result<()> {
        let socket = &mut self.socket;
        let sending = async {
            socket.write_u8(tag).await?;
            socket.write_u64_le(body.len() as u64).await?;
            socket.write_all(body).await?;
            socket.flush().await
        };
        while_alive(&mut self.child, sending).await
    }

    /// The next frame. After an error of class [`EXCEPTION`] the process can be used again.
    pub async fn receive(&mut self) -> Result<(u8, Bytes)> {
        let socket = &mut self.socket;
        let receiving = async {
            let (tag, length) = (socket.read_u8().await?, socket.read_u64_le().await?);
            let mut body = Vec::new();
            let read = socket.take(length).read_to_end(&mut body).await?;
            if read as u64 == length { Ok((tag, body)) } else { Err(io::ErrorKind::UnexpectedEof)? }
        };
        match while_alive(&mut self.child, receiving).await? {
            (FAILED, trace) => Err(Error::invalid(EXCEPTION, String::from_utf8_lossy(&trace))),
            (tag, body) => Ok((tag, body.into())),
        }
    }
}

/// A process that the worker forked may keep the socket open, so its exit is awaited too.
async fn while_alive<T>(child: &mut Child, io: impl Future<Output = io::Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        outcome = io => if let Ok(value) = outcome { return Ok(value) },
        _ = child.wait() => {}
    }
    let how = match tokio::time::timeout(WORKER_EXIT_WAIT, child.wait()).await {
        Ok(Ok(status)) => status.to_string(),
        _ => "it closed its connection".to_owned(),
    };
    let message = format!(
        "The Python worker exited unexpectedly ({how}). It may have crashed or run out of memory: \
         see the server's standard error"
    );
    Err(Error::storage("PYTHON_WORKER_CRASHED", message))
}

/// The one that is named, that started the server, or in whose environment bayou is installed.
fn interpreter() -> PathBuf {
    let named = ["PYSPARK_PYTHON", "PYSPARK_DRIVER_PYTHON"].into_iter().filter_map(env::var_os);
    let named = named.filter(|name| !name.is_empty()).map(PathBuf::from);
    let found = parent_python().filter(|path| path.exists()).or_else(installed_python);
    named.chain(found).next().unwrap_or("python3".into())
}

/// The Python of the environment that the wheel was installed into, active or not.
pub fn installed_python() -> Option<PathBuf> {
    let binary = env::current_exe().ok()?.canonicalize().ok()?;
    let (python, root) = (binary.with_file_name("python3"), binary.parent()?.parent()?);
    let is_environment = ["pyvenv.cfg", "conda-meta"].iter().any(|mark| root.join(mark).exists());
    (is_environment && python.exists()).then_some(python)
}

/// A test or a notebook that starts a server seldom has its virtual environment on the path. Only
/// the command line names that environment: the executable is a link out of it.
fn parent_python() -> Option<PathBuf> {
    let parent = std::os::unix::process::parent_id();
    let command = std::fs::read_to_string(format!("/proc/{parent}/cmdline")).ok()?;
    let program = PathBuf::from(command.split('\0').next()?);
    let is_python = program.file_name()?.to_str()?.starts_with("python");
    (is_python && program.is_absolute()).then_some(program)
}
