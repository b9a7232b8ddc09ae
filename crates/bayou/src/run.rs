//! `bayou run`: this process becomes the user's Python, running the launcher in `python/bayou`.
//!
//! So the script's exit code, terminal and signals need no passing on. The launcher starts this
//! binary again as the script's server.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use bayou_session::python::installed_python;
use bayou_session::{Error, ErrorKind, Result};
use serde_json::json;

use crate::arguments::RunArguments;
use crate::serve::TOKEN_VARIABLE;

/// Each module comes after those that it imports.
const MODULES: [(&str, &str); 7] = [
    ("bayou", include_str!("../../../python/bayou/__init__.py")),
    ("bayou.server", include_str!("../../../python/bayou/server.py")),
    ("bayou.requirements", include_str!("../../../python/bayou/requirements.py")),
    ("bayou.context", include_str!("../../../python/bayou/context.py")),
    ("bayou.classic", include_str!("../../../python/bayou/classic.py")),
    ("bayou.private", include_str!("../../../python/bayou/private.py")),
    ("bayou.launcher", include_str!("../../../python/bayou/launcher.py")),
];

/// Loads the modules from the environment, and nothing from the current folder.
const BOOT: &str = "\
import sys
sys.path[:] = filter(None, sys.path)
import json, os, types
launch = json.loads(os.environ.pop('BAYOU_LAUNCH'))
for name, source in launch['modules']:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, '<%s>' % name, 'exec'), vars(module))
module.launch(launch['serve'], sys.argv[1:])";

pub fn run(arguments: RunArguments) -> Result<()> {
    let named = ["PYSPARK_DRIVER_PYTHON", "PYSPARK_PYTHON"].into_iter().filter_map(env::var_os);
    let binary = env::current_exe()?.canonicalize()?;
    let python = named.into_iter().find(|name| !name.is_empty()).map(PathBuf::from);
    let python = python.or_else(installed_python).unwrap_or("python3".into());
    let mut serve = vec![binary.to_string_lossy().into_owned(), "serve".to_owned()];
    serve.extend(arguments.engine.spelled());
    let cause = Command::new(&python)
        .args(["-c", BOOT])
        .args(arguments.script)
        .env("BAYOU_LAUNCH", json!({ "modules": MODULES, "serve": serve }).to_string())
        .env_remove(TOKEN_VARIABLE)
        .exec();
    let message = format!(
        "Cannot start {}: {cause}. Install Python 3.10 or later, or name it in PYSPARK_PYTHON.",
        python.display()
    );
    Err(Error::new(ErrorKind::NotFound, "PYTHON_NOT_FOUND", message))
}
