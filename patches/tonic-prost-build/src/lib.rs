//! Lets bayou build with nothing but Rust.
//!
//! The build script of `apache-spark-connect-proto` calls `tonic-prost-build`, which runs `protoc`.
//! The workspace patches in this crate for it. It has the calls that the script makes, and compiles
//! the `.proto` files with `protox`. It generates only the messages: bayou routes the calls itself,
//! and has no use for a client. The script of `ballista-core` ships its generated code, so its calls
//! need only compile.

use std::error::Error;
use std::path::Path;

pub struct Builder(prost_build::Config);

pub fn configure() -> Builder {
    Builder(prost_build::Config::new())
}

impl Builder {
    pub fn build_server(self, _: bool) -> Self {
        self
    }

    pub fn build_client(self, _: bool) -> Self {
        self
    }

    pub fn bytes(mut self, path: &str) -> Self {
        self.0.bytes([path]);
        self
    }

    pub fn extern_path(mut self, proto: &str, rust: &str) -> Self {
        self.0.extern_path(proto, rust);
        self
    }

    pub fn protoc_arg(self, _: &str) -> Self {
        self
    }

    pub fn compile_protos(
        mut self,
        protos: &[impl AsRef<Path>],
        includes: &[impl AsRef<Path>],
    ) -> Result<(), Box<dyn Error>> {
        Ok(self.0.compile_fds(protox::compile(protos, includes)?)?)
    }
}
