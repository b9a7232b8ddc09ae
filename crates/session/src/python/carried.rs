//! Python on modules that the binary carries, so that nothing of ours has to be installed.

use std::ffi::OsStr;
use std::process::Command;

/// A module's name and source.
pub type Module = (&'static str, &'static str);

/// The [`Module`] of a file under `python/bayou`, from the parts of its name.
///
/// The crate that calls it has a link `python` to that folder, so that `cargo package` takes it in.
#[macro_export]
macro_rules! python_module {
    ($($part:literal).+) => {
        (
            concat!("bayou", $(".", $part),+),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/python", $("/", $part,)+ ".py")),
        )
    };
}

const PACKAGES: [Module; 2] = [
    ("bayou", include_str!("../../python/__init__.py")),
    ("bayou.worker", include_str!("../../python/worker/__init__.py")),
];

/// Linux limits the length of one variable, so each module has its own.
const PREFIX: &str = "BAYOU_MODULE:";

/// Lets `import` find the modules in the environment, and nothing in the current folder.
const BOOT: &str = "\
import sys
sys.path[:] = filter(None, sys.path)
import os
from importlib.machinery import ModuleSpec
class Carried:
    sources = {key.partition(':')[2]: os.environ.pop(key) for key in list(os.environ)
               if key.startswith('BAYOU_MODULE:')}
    def find_spec(self, name, *_):
        return ModuleSpec(name, self, is_package=True) if name in self.sources else None
    def create_module(self, spec):
        pass
    def exec_module(self, module):
        name = module.__name__
        exec(compile(self.sources[name], '<%s>' % name, 'exec'), vars(module))
sys.meta_path.insert(0, Carried())
";

/// The command that runs the statement `main`, which may import the `modules`.
pub fn python(program: impl AsRef<OsStr>, modules: &[Module], main: &str) -> Command {
    let mut command = Command::new(program);
    command.args(["-c", &format!("{BOOT}{main}")]);
    for (name, source) in PACKAGES.iter().chain(modules) {
        command.env(format!("{PREFIX}{name}"), source);
    }
    command
}
