//! What rank 0 concludes from all ranks' reports, and sends to each of them. Pure.

use super::notice;
use crate::config::options::Mode;
use qpguard_planner::agreement::{self, Agreement, Attendees};
use qpguard_planner::launcher::Launch;
use qpguard_planner::settings::JobSettings;
use qpguard_rendezvous::terms::Group;
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize, Serialize)]
pub struct Conclusion {
    /// None leaves each rank as it is.
    pub settings: Option<JobSettings>,
    pub notices: Vec<String>,
    /// Whether the job may fail even so.
    pub is_unfit: bool,
    /// Whether the ranks should meet again when MPI starts.
    pub is_premature: bool,
}

pub fn conclude(launch: &Launch, groups: &[Group]) -> Conclusion {
    let mut attendees = Vec::new();
    for group in groups {
        let Ok(report) = serde_json::from_str(&group.report) else {
            let why =
                "nothing is changed, since the job's nodes have different releases of qpguard";
            return Conclusion {
                notices: vec![why.into()],
                ..Conclusion::default()
            };
        };
        attendees.push(Attendees {
            report,
            ranks: group.tickets.len() as u64,
        });
    }
    let ranks = launch.job.ranks;
    match agreement::agree(launch.launcher, &attendees) {
        Agreement::Common(choice) => Conclusion {
            settings: Some(choice.settings()),
            notices: notice::job_wide(&choice, ranks, Mode::Act),
            is_unfit: choice.plan.is_unfit(),
            is_premature: false,
        },
        Agreement::Differing(choices) => Conclusion {
            notices: notice::on_differing(&choices, ranks),
            is_unfit: choices.iter().any(|choice| !choice.plan.fits_as_it_is()),
            ..Conclusion::default()
        },
        Agreement::Premature => Conclusion {
            is_premature: true,
            ..Conclusion::default()
        },
    }
}
