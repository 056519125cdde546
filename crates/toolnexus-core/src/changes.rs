use tokio::sync::watch;

/// The sending side of [`Changes`], kept by a source whose list can change.
#[derive(Clone, Debug, Default)]
pub struct ChangeNotifier(watch::Sender<()>);

impl ChangeNotifier {
    /// A notifier with no subscribers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tells every subscriber to read the list again.
    pub fn notify(&self) {
        self.0.send_replace(());
    }

    /// Hears the changes from now on.
    pub fn subscribe(&self) -> Changes {
        Changes(self.0.subscribe())
    }
}

/// A subscription to a source's changes. Several changes in a row may arrive as one.
#[derive(Clone, Debug)]
pub struct Changes(watch::Receiver<()>);

impl Changes {
    /// Waits for the next change. Returns `false` once the source is gone.
    pub async fn changed(&mut self) -> bool {
        self.0.changed().await.is_ok()
    }
}
