//! Follows the access file, and keeps the last good version of it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use toolnexus_core::{ChangeNotifier, Context, Error, ErrorKind, Notice, NoticeKind};

use crate::AccessConfig;
use crate::callers::{Callers, Grant};
use crate::file;
use crate::limits::Counts;
use crate::token::TokenHash;

const POLL: Duration = Duration::from_millis(150);
/// The files of `${file:…}` are read about every three seconds, since there may be a thousand.
const POLLS_PER_SECRET_CHECK: u32 = 20;
const UPKEEP: Duration = Duration::from_secs(5);

/// The text of the file, or why it cannot be read.
type Text = Result<String, Notice>;

/// What all clones of an `Access` share. Its tasks end when the last one is dropped.
pub(crate) struct Shared {
    pub(crate) config: AccessConfig,
    pub(crate) callers: RwLock<Arc<Callers>>,
    pub(crate) unrestricted: HashMap<TokenHash, Context>,
    pub(crate) counts: Counts,
    pub(crate) changes: ChangeNotifier,
    /// What was wrong with the file when it was last read.
    pub(crate) notices: Mutex<Vec<Notice>>,
}

impl Shared {
    pub(crate) async fn start(config: AccessConfig) -> Result<Arc<Self>, Error> {
        let first = config.clone();
        let read = move || {
            let text = file::read(&first.file)?;
            let mut file = file::parse(&text, &first.file)?;
            let warnings = std::mem::take(&mut file.warnings);
            match file.mistakes.first() {
                Some(mistake) => Err(mistake.clone()),
                None => Ok((text, warnings, Callers::new(file, None, &first.http))),
            }
        };
        let (text, warnings, callers) = spawn_blocking(read)
            .await
            .map_err(|error| Error::new(ErrorKind::Other, error.to_string()))?
            .map_err(|problem| Error::invalid_config(problem.to_string()))?;
        let unrestricted = config.unrestricted.iter().cloned();
        let unrestricted = unrestricted.map(|(name, token)| (token, Grant::unrestricted(name)));
        let shared = Arc::new(Self {
            unrestricted: unrestricted.collect(),
            config,
            callers: RwLock::new(Arc::new(callers)),
            counts: Counts::default(),
            changes: ChangeNotifier::new(),
            notices: Mutex::new(warnings),
        });
        tokio::spawn(follow(Arc::downgrade(&shared), Ok(text)));
        tokio::spawn(keep_up(Arc::downgrade(&shared)));
        Ok(shared)
    }

    pub(crate) fn callers(&self) -> Arc<Callers> {
        Arc::clone(&self.callers.read())
    }

    /// Whether a file that a variable names has changed. It blocks.
    fn has_old_variables(&self, text: &Text) -> bool {
        let text = text.as_ref().ok().filter(|text| text.contains("{file:"));
        let file = text.and_then(|text| file::parse(text, &self.config.file).ok());
        file.is_some_and(|file| !self.callers().has_variables_of(&file))
    }

    /// It blocks, since a variable may name a file.
    fn apply(&self, text: &Text) {
        let text = text.as_ref().map_err(Notice::clone);
        let (notices, is_good) = match text.and_then(|it| file::parse(it, &self.config.file)) {
            Ok(mut file) => {
                let mut notices = std::mem::take(&mut file.mistakes);
                notices.append(&mut file.warnings);
                let old = self.callers();
                let new = Arc::new(Callers::new(file, Some(&old), &self.config.http));
                *self.callers.write() = Arc::clone(&new);
                old.revoke_all_but(&new);
                (notices, true)
            }
            Err(problem) => {
                let message = format!("{}; the last good file still applies", problem.message());
                let notice = Notice::new(NoticeKind::Skipped, message);
                (vec![notice.at(&self.config.file, problem.line())], false)
            }
        };
        let mut known = self.notices.lock();
        for notice in notices.iter().filter(|_| notices != *known) {
            tracing::warn!("{notice}");
        }
        *known = notices;
        if is_good {
            self.changes.notify();
        }
    }
}

/// It compares the text, since a revocation may change neither the file's size nor its time. A new
/// text counts when it has been read twice, because half of a file could lack a restriction.
async fn follow(shared: Weak<Shared>, mut applied: Text) {
    let mut pending = None;
    for round in (1..=POLLS_PER_SECRET_CHECK).cycle() {
        sleep(POLL).await;
        let Some(shared) = shared.upgrade() else {
            return;
        };
        let look = move || match file::read(&shared.config.file) {
            text if text == applied => {
                if round == POLLS_PER_SECRET_CHECK && shared.has_old_variables(&text) {
                    shared.apply(&text);
                }
                (applied, None)
            }
            text if pending.as_ref() != Some(&text) => (applied, Some(text)),
            text => {
                shared.apply(&text);
                (text, None)
            }
        };
        (applied, pending) = spawn_blocking(look)
            .await
            .unwrap_or((Ok(String::new()), None));
    }
}

/// It is a task of its own, so that a slow identity provider cannot delay a revocation.
async fn keep_up(shared: Weak<Shared>) {
    while let Some(callers) = shared.upgrade().map(|shared| {
        shared.counts.forget_idle();
        shared.callers()
    }) {
        callers.forget_expired();
        if let Some(jwt) = &callers.jwt {
            jwt.verifier.provider.refresh().await;
        }
        drop(callers);
        sleep(UPKEEP).await;
    }
}
