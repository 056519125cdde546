use std::sync::Arc;

use rmcp::model::{
    PromptListChangedNotification, ResourceListChangedNotification, ServerNotification,
    ToolListChangedNotification,
};
use tokio::sync::watch;

use super::gateway::Gateway;

/// The changes of lists that one client is yet to be told.
pub(super) struct Announcements {
    gateway: Arc<Gateway>,
    changes: watch::Receiver<u64>,
    told: u64,
}

impl Announcements {
    pub(super) fn new(gateway: &Arc<Gateway>) -> Self {
        let mut changes = gateway.changes.subscribe();
        let (told, gateway) = (*changes.borrow_and_update(), Arc::clone(gateway));
        Self {
            gateway,
            changes,
            told,
        }
    }

    pub(super) async fn next(&mut self) -> Vec<ServerNotification> {
        // The gateway holds the sender, so this never fails.
        let _ = self.changes.changed().await;
        let (count, mut notifications) = (*self.changes.borrow_and_update(), Vec::new());
        if std::mem::replace(&mut self.told, count) != count {
            notifications.push(ToolListChangedNotification::default().into());
        }
        if self.gateway.source.library().is_some() {
            notifications.push(PromptListChangedNotification::default().into());
            notifications.push(ResourceListChangedNotification::default().into());
        }
        notifications
    }
}
