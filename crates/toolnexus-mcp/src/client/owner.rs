//! The caller whom a connection belongs to.

use std::sync::Arc;

use parking_lot::Mutex;
use toolnexus_core::Context;
use toolnexus_io::template::CallerVariable;

/// A caller, with the extensions and variables of that caller's latest request.
#[derive(Clone)]
pub(super) struct Owner(Arc<Mutex<Context>>);

/// An extension with the name that a server has made up for a session whose caller it does not know.
///
/// Another person may get that name after a restart, so no credential can be kept under it.
pub(crate) struct Unverified(pub(crate) String);

impl Owner {
    pub(super) fn new(caller: &Context) -> Self {
        Self(Arc::new(Mutex::new(Context::new().with_identity(caller))))
    }

    /// Takes the extensions of a newer request, which may hold a renewed token. If one of
    /// `variables` has changed, `on_change` runs before anybody can see the new value.
    pub(super) fn update(
        &self,
        caller: &Context,
        variables: &[CallerVariable],
        on_change: impl FnOnce(),
    ) {
        let mut latest = self.0.lock();
        // A long call or an open session still has its first context, which must not bring an old
        // credential back.
        if !variables.is_empty() && caller.is_older_than(&latest) {
            return;
        }
        let old = std::mem::replace(&mut *latest, Context::new().with_identity(caller));
        if variables
            .iter()
            .any(|it| it.value(&old) != it.value(caller))
        {
            on_change();
        }
        // Dropping an extension may run a user's code, so the lock is released first.
        drop(latest);
    }

    pub(super) fn context(&self) -> Context {
        self.0.lock().clone()
    }

    pub(super) fn name(&self) -> String {
        self.0.lock().caller().unwrap_or_default().to_owned()
    }

    /// Whether `cx` names another caller.
    pub(super) fn differs_from(&self, cx: &Context) -> bool {
        cx.caller().is_some() && cx.caller() != self.0.lock().caller()
    }
}

impl Unverified {
    pub(super) fn marks(cx: &Context) -> bool {
        let made_up = cx.extension::<Self>();
        made_up.is_some_and(|Self(name)| Some(name.as_str()) == cx.caller())
    }
}
