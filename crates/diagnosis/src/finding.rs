//! A cause with its evidence and its fix, and the message that shows it.

use crate::cause::{Cause, Confidence};

/// The label of the line that says what is not to blame.
pub(crate) const RULED_OUT: &str = "ruled out";

/// One line of a message, between the headline and the fix.
#[derive(Clone, Debug, PartialEq)]
pub struct Detail {
    pub label: &'static str,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub cause: Cause,
    pub confidence: Confidence,
    /// Completes "node r3735 ...".
    pub headline: String,
    pub details: Vec<Detail>,
    pub fix: String,
    /// What an administrator can do, where `fix` is the user's own way round.
    lasting_fix: Option<String>,
}

impl Finding {
    /// With the cause's usual fix.
    pub fn new(cause: Cause, confidence: Confidence, headline: impl Into<String>) -> Self {
        Self {
            cause,
            confidence,
            headline: headline.into(),
            details: Vec::new(),
            fix: cause.fix().into(),
            lasting_fix: None,
        }
    }

    /// For a cause that the evidence neither shows nor rules out.
    pub fn possible(cause: Cause) -> Self {
        Self::new(cause, Confidence::Possible, "")
    }

    /// Puts a line that the planner has chosen in the place of the usual fix.
    pub fn cure_with(&mut self, cure: String) {
        let usual = std::mem::replace(&mut self.fix, cure);
        if matches!(self.cause, Cause::Memlock | Cause::CgroupLimit | Cause::Uar) {
            self.lasting_fix = Some(usual);
        }
    }

    pub fn add(&mut self, label: &'static str, text: impl Into<String>) {
        self.details.push(Detail {
            label,
            text: text.into(),
        });
    }

    /// `circumstance` goes in brackets after the headline.
    pub fn message(&self, host: &str, circumstance: &str) -> String {
        let is_doubtful = self.confidence != Confidence::Certain && self.cause != Cause::Unknown;
        let doubt = if is_doubtful { "probably " } else { "" };
        let (id, headline) = (self.cause.id(), &self.headline);
        let mut message =
            format!("qpguard: [{id}] node {host} {doubt}{headline} ({circumstance})\n");
        for Detail { label, text } in &self.details {
            message += &line(label, text);
        }
        message += &line("fix", &self.fix);
        if let Some(lasting) = &self.lasting_fix {
            message += &line("for good", lasting);
        }
        message
    }
}

fn line(label: &str, text: &str) -> String {
    format!("  {label:<9} {text}\n")
}
