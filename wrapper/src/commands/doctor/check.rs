//! The result of one check.

use qpguard_diagnosis::cause::Cause;

/// The values are `doctor`'s exit statuses.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Health {
    Fine = 0,
    Warning = 1,
    Fault = 2,
}

impl Health {
    pub fn warning_if(is_worrying: bool) -> Self {
        if is_worrying {
            Self::Warning
        } else {
            Self::Fine
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Fine => "ok",
            Self::Warning => "warning",
            Self::Fault => "fault",
        }
    }
}

pub struct Check {
    pub id: &'static str,
    pub health: Health,
    pub finding: String,
    fix: String,
}

impl Check {
    pub fn new(id: &'static str, health: Health, finding: impl Into<String>) -> Self {
        Self {
            id,
            health,
            finding: finding.into(),
            fix: String::new(),
        }
    }

    /// With the cause's usual fix.
    pub fn of(cause: Cause, health: Health, finding: impl Into<String>) -> Self {
        Self::new(cause.id(), health, finding).fixed_by(cause.fix())
    }

    pub fn fixed_by(self, fix: impl Into<String>) -> Self {
        Self {
            fix: fix.into(),
            ..self
        }
    }

    /// None if there is nothing to fix.
    pub fn fix(&self) -> Option<&str> {
        if self.health == Health::Fine {
            None
        } else {
            Some(&self.fix)
        }
    }
}
