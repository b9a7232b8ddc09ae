//! The limits of size and time that catalogs keep to.

use std::time::Duration;

/// The longest name of a database, table or view. A name becomes a folder's name.
pub const MAX_NAME_BYTES: usize = 200;

/// How often a change to the catalog is tried while other processes keep getting there first.
pub const MAX_CATALOG_ATTEMPTS: usize = 1000;

/// How long a CREATE waits for a rival that cannot be shown to be alive.
pub const CLAIM_PATIENCE: Duration = Duration::from_secs(15);

/// How many tables of the catalog are searched at once for a table's shallow clones.
pub const LOGS_READ_AT_ONCE: usize = 16;
