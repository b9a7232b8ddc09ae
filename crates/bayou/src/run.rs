//! `bayou run`: this process becomes the user's Python, running the launcher in `python/bayou`.
//!
//! So the script's exit code, terminal and signals need no passing on. The launcher starts this
//! binary again as the script's server.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use bayou_session::python::carried::{self, Module};
use bayou_session::python::installed_python;
use bayou_session::python_module;
use bayou_types::{Error, Result};
use serde_json::json;

use crate::arguments::RunArguments;
use crate::serve::TOKEN_VARIABLE;

const MODULES: [Module; 20] = [
    python_module!("classic"),
    python_module!("context"),
    python_module!("delta_tables"),
    python_module!("exports"),
    python_module!("frames"),
    python_module!("hadoop"),
    python_module!("jvm"),
    python_module!("launcher"),
    python_module!("patches"),
    python_module!("private"),
    python_module!("rdd"),
    python_module!("rdd_pairs"),
    python_module!("refusals"),
    python_module!("requirements"),
    python_module!("scratch"),
    python_module!("server"),
    python_module!("sessions"),
    python_module!("shared_variables"),
    python_module!("stages"),
    python_module!("streams"),
];

pub fn run(arguments: RunArguments) -> Result<()> {
    let named = ["PYSPARK_DRIVER_PYTHON", "PYSPARK_PYTHON"].into_iter().filter_map(env::var_os);
    let binary = env::current_exe()?.canonicalize()?;
    let python = named.into_iter().find(|name| !name.is_empty()).map(PathBuf::from);
    let python = python.or_else(installed_python).unwrap_or("python3".into());
    let mut serve = vec![binary.to_string_lossy().into_owned(), "serve".to_owned()];
    serve.extend(arguments.submit.settings()?.map(|(key, value)| format!("--conf={key}={value}")));
    serve.extend(arguments.engine.spelled());
    let launch = json!({ "serve": serve, "is_module": arguments.module });
    let cause = carried::python(&python, &MODULES, "from bayou.launcher import main; main()")
        .args(arguments.script)
        .env("BAYOU_LAUNCH", launch.to_string())
        .env_remove(TOKEN_VARIABLE)
        .exec();
    let message = format!(
        "Cannot start {}: {cause}. Install Python 3.10 or later, or name it in PYSPARK_PYTHON.",
        python.display()
    );
    Err(Error::not_found("PYTHON_NOT_FOUND", message))
}
