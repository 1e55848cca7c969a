//! How many of an mlx5 adapter's doorbell pages (UARs) a rank takes, and how it can take fewer.
//!
//! A page of 4 KiB has two *registers*. libmlx5 gives the first QPs of an open a register each, and
//! has the later ones share the rest.

use crate::adapter::Doorbells;
use crate::cost::Opens;
use crate::env::{Env, Variable};
use crate::fabric::{Fabric, Stated};
use crate::program::Program;
use crate::stack::{JobFacts, Saving, ucx_release};
use crate::user_settings::UserSettings;
use crate::version::Version;

pub const REGISTERS: &str = "MLX5_TOTAL_UUARS";
pub const OWN_REGISTERS: &str = "MLX5_NUM_LOW_LAT_UUARS";
const NO_BLUEFLAME: &str = "MLX5_SHUT_UP_BF";
const UCX_DOORBELL: &str = "UCX_IB_MMIO_MODE";
const UCX_DEVX: &str = "UCX_IB_MLX5_DEVX";
/// With this many, an open has taken all the pages that it ever will.
const MANY_QPS: u64 = 16;

/// On each adapter.
pub fn of_rank(opens: Opens, facts: &JobFacts) -> u64 {
    opens.ucx_workers * of_ucx_worker(facts)
        + opens.plain_verbs * of_open(MANY_QPS, facts)
        + opens.probes * of_open(1, facts)
}

/// For one worker of a current UCX: as it is, and with every saving.
pub fn of_usual_rank(doorbells: Doorbells) -> (u64, u64) {
    let mut fabric = Fabric::of(&Stated::default(), &[]);
    fabric.doorbells = doorbells;
    let (program, env) = (Program::default(), Env::default());
    let facts = JobFacts {
        peers: None,
        ranks: 1,
        launcher: None,
        program: &program,
        stated: None,
        settings: UserSettings::new(&env, &[]),
        fabric: &fabric,
        needs_alternatives: false,
    };
    let opens = Opens {
        ucx_workers: 1,
        ..Opens::default()
    };
    let leanest = ladder(opens, &facts).pop();
    let variables = leanest.map_or_default(|saving| saving.variables);
    (
        of_rank(opens, &facts),
        of_rank(opens, &facts.trying(&variables)),
    )
}

/// For one open that makes so many QPs through plain verbs.
fn of_open(qps: u64, facts: &JobFacts) -> u64 {
    let (doorbells, settings) = (facts.fabric.doorbells, facts.settings);
    let registers_in_page = if doorbells.are_large { 32 } else { 2 };
    let registers = settings.number(REGISTERS).unwrap_or(16).clamp(1, 512);
    if doorbells.are_taken_at_open {
        return registers.div_ceil(registers_in_page);
    }
    // All its QPs then ring the page that the open took.
    if settings.get(NO_BLUEFLAME).is_some_and(|value| value != "0") {
        return 1;
    }
    let own = settings.number(OWN_REGISTERS).unwrap_or(4).min(registers);
    let pages_for_own = qps.min(own).div_ceil(registers_in_page);
    let shared_pages = (registers - own).div_ceil(registers_in_page);
    1 + pages_for_own + qps.saturating_sub(own).min(shared_pages)
}

fn of_ucx_worker(facts: &JobFacts) -> u64 {
    let doorbells = facts.fabric.doorbells;
    // One more page serves the QPs that UCX makes itself, through DEVX.
    let mut pages = of_open(2, facts) + 1;
    if is_ucx_before_1_14(facts) {
        if facts.settings.switch(UCX_DEVX) == Some(false) {
            return of_open(MANY_QPS, facts);
        }
        return pages;
    }
    // Later releases make their own CQs too, and hold a second open for a moment as they start.
    if !doorbells.are_large && facts.settings.get(UCX_DOORBELL) != Some("db") {
        pages += 1;
    }
    if doorbells.are_taken_at_open {
        pages += of_open(0, facts) - 1;
    }
    pages
}

fn is_ucx_before_1_14(facts: &JobFacts) -> bool {
    ucx_release(facts).is_some_and(|release| release < Version::new(1, 14, 0))
}

/// Mildest first, and without those that would touch a setting of the user's.
pub fn ladder(opens: Opens, facts: &JobFacts) -> Vec<Saving> {
    // The first alone would make every open fail, since the second must be below it.
    let mut ladder = vec![Saving {
        label: "shared doorbells",
        variables: vec![Variable::new(REGISTERS, 2), Variable::new(OWN_REGISTERS, 0)],
        drawback: "a rank's threads share a lock when they send",
    }];
    if !facts.fabric.doorbells.are_taken_at_open {
        ladder.push(Saving {
            label: "plain doorbells for verbs",
            variables: vec![Variable::new(NO_BLUEFLAME, 1)],
            drawback: "small messages over plain verbs take a little longer",
        });
    }
    let is_users = |variable: &Variable| facts.settings.has(&variable.name);
    ladder.retain(|saving| !saving.variables.iter().any(is_users));

    let mut for_ucx = saving_in_ucx(facts);
    if opens.ucx_workers > 0 && !for_ucx.variables.iter().any(is_users) {
        if let Some(last) = ladder.last() {
            for_ucx.variables.splice(..0, last.variables.clone());
        }
        ladder.push(for_ucx);
    }
    ladder
}

fn saving_in_ucx(facts: &JobFacts) -> Saving {
    if is_ucx_before_1_14(facts) {
        return Saving {
            label: "queue pairs that libmlx5 makes",
            variables: vec![Variable::new(UCX_DEVX, "n")],
            drawback: "small messages take a little longer, and UCX cannot switch on adaptive routing",
        };
    }
    Saving {
        label: "plain doorbells",
        variables: vec![Variable::new(UCX_DOORBELL, "db")],
        drawback: "small messages take a little longer",
    }
}
