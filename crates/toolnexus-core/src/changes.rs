use futures_util::future::select_all;
use tokio::sync::watch;

/// The sending side of [`Changes`], kept by a source whose list can change.
///
/// ```
/// use toolnexus_core::ChangeNotifier;
///
/// # #[tokio::main] async fn main() {
/// let notifier = ChangeNotifier::new();
/// let mut changes = notifier.subscribe();
/// notifier.notify();
/// assert!(changes.changed().await);
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct ChangeNotifier(watch::Sender<u64>);

impl ChangeNotifier {
    /// Creates a notifier with no subscribers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tells every subscriber to read the list again.
    pub fn notify(&self) {
        self.0.send_modify(|count| *count += 1);
    }

    /// Subscribes to the changes from now on.
    pub fn subscribe(&self) -> Changes {
        Changes(vec![self.0.subscribe()])
    }
}

/// A subscription to a source's changes. Several changes in a row may arrive as one.
#[derive(Clone, Debug)]
pub struct Changes(Vec<watch::Receiver<u64>>);

impl Changes {
    /// Waits for the next change. Returns `false` once the source is gone.
    pub async fn changed(&mut self) -> bool {
        // Each guarded call waits on a single notifier, which needs no allocation.
        if let [only] = &mut self.0[..] {
            return only.changed().await.is_ok();
        }
        let mut open = Vec::from_iter(self.0.iter_mut().map(|one| Box::pin(one.changed())));
        while !open.is_empty() {
            match select_all(open).await {
                (Ok(()), ..) => return true,
                (Err(_), _, others) => open = others,
            }
        }
        false
    }

    /// Combines two subscriptions into one that reports the changes of both. Use it in a source
    /// that is made of other sources.
    pub fn merge(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// Returns how many changes have been announced, whether or not anybody waited for them.
    ///
    /// To cache a list, take the count and then read the list. The list is up to date for as long
    /// as the count stays the same.
    pub fn count(&self) -> u64 {
        self.0.iter().map(|one| *one.borrow()).sum()
    }
}
