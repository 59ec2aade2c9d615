//! The Kubernetes Events that a plan asks the operator to record.

use salver_api::Reason;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub warning: bool,
    pub reason: Reason,
    pub message: String,
}

impl Event {
    pub fn normal(reason: Reason, message: String) -> Event {
        Event {
            warning: false,
            reason,
            message,
        }
    }

    pub fn warning(reason: Reason, message: String) -> Event {
        Event {
            warning: true,
            reason,
            message,
        }
    }
}
