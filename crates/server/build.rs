//! Generates the messages of Spark Connect and Delta Connect, with no need for `protoc`.
//!
//! `protocol.binpb` has their names, numbers and types. They are Apache Spark's and Delta Lake's,
//! both under the Apache License 2.0, and `scripts/describe-protocol` takes them from the clients.

use prost::Message;
use prost_types::FileDescriptorSet;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=protocol.binpb");
    let described = FileDescriptorSet::decode(std::fs::read("protocol.binpb")?.as_slice())?;
    Ok(prost_build::Config::new()
        .bytes(["."])
        .include_file("protocol.rs")
        .compile_fds(described)?)
}
