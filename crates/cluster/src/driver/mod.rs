//! The driver's side: which parts of a plan are sent (`placement`), in what shape (`shipping`),
//! and the job that each becomes (`remote`, `job`).

mod job;
mod placement;
mod remote;
mod shipping;

use std::sync::Arc;

use bayou_engine::Cluster;
use bayou_table::portable::Site;

use crate::Plan;
use crate::access::Security;
use crate::codec::FunctionCodec;
use crate::limits::SLOW_PAUSE;
use crate::scheduler::Link;

#[derive(Debug)]
struct Driver {
    link: Arc<Link>,
    codec: FunctionCodec,
}

/// Fails at once if there is no scheduler at `url`.
pub async fn connect(url: &str, security: Security) -> crate::Result<Arc<dyn Cluster>> {
    let link = Arc::new(Link::new(url, security)?);
    let codec = FunctionCodec {
        site: Site::Driver { shares_disk: link.greet().await?.is_on_loopback },
        context: Arc::default(),
    };
    let in_use = Arc::downgrade(&link);
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(SLOW_PAUSE).await;
            let Some(link) = in_use.upgrade() else { break };
            // The next job reports a scheduler that is gone.
            drop(link.greet().await);
        }
    });
    Ok(Arc::new(Driver { link, codec }))
}

impl Cluster for Driver {
    fn cores(&self) -> usize {
        self.link.cores()
    }

    fn place(&self, plan: Plan) -> datafusion::error::Result<Plan> {
        self.placed(plan)
    }
}
