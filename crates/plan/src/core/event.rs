//! The Kubernetes Events that a plan asks the operator to record.

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(reason: impl Into<String>, message: String) -> Event {
        Event {
            warning: false,
            reason: reason.into(),
            message,
        }
    }

    pub fn warning(reason: impl Into<String>, message: String) -> Event {
        Event {
            warning: true,
            reason: reason.into(),
            message,
        }
    }
}
