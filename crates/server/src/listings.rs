//! The file DataFrames of a stock client. Each keeps the files that were there at its first use, so
//! that a job which reads a folder and then archives it never archives a file that it did not read.

use bayou_spark::plan::Query;
use lru::LruCache;
use parking_lot::Mutex;

use crate::limits::REMEMBERED_LISTINGS;
use crate::proto::read::ReadType;
use crate::translate::Translator;
use crate::{Result, proto};

/// By plan id. Processes that share a session count their plan ids apart, so the read is kept too.
pub struct Listings(Mutex<LruCache<i64, (proto::Read, Query)>>);

impl Default for Listings {
    fn default() -> Self {
        Self(LruCache::sparse(REMEMBERED_LISTINGS).into())
    }
}

impl Translator<'_> {
    /// `query`, which `read` was translated to, with the files that it has had from the start.
    pub fn listed(&self, read: &proto::Read, query: Query) -> Result<Query> {
        let is_files = matches!(&read.read_type, Some(ReadType::DataSource(source))
            if !read.is_streaming && self.format_of(source) != "delta");
        let Some(id) = query.id.filter(|_| is_files && !self.is_final && !self.is_shared) else {
            return Ok(query);
        };
        let listings = &self.client.listings.0;
        let known = listings.lock().pop(&id.0).filter(|(earlier, _)| earlier == read);
        let query = match known {
            Some((_, query)) => query,
            None => self.wait(self.session().analyze(query))?,
        };
        listings.lock().put(id.0, (read.clone(), query.clone()));
        Ok(query)
    }
}
