/// A report of how far a call has got, which a tool sends with
/// [`Context::progress`](crate::Context::progress).
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    done: f64,
    total: Option<f64>,
    message: Option<String>,
}

impl Progress {
    /// Creates a report of the amount done, in any unit. The amount should grow with each report.
    pub fn new(done: f64) -> Self {
        Self {
            done,
            total: None,
            message: None,
        }
    }

    /// Sets the amount at which the call is done.
    pub fn with_total(mut self, total: f64) -> Self {
        self.total = Some(total);
        self
    }

    /// Sets the text to show.
    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// Returns the amount done so far.
    pub fn done(&self) -> f64 {
        self.done
    }

    /// Returns the amount at which the call is done, if it is known.
    pub fn total(&self) -> Option<f64> {
        self.total
    }

    /// Returns the text to show, if there is one.
    pub fn message(&self) -> Option<&str> {
        self.message.as_deref()
    }
}
