//! An amount against its limit, as people read it.

use qpguard_planner::text;
use qpguard_records::usage::{Limit, Usage};

pub const WIDE: usize = 24;

/// `[########------]`, full at the limit and with `>` beyond it.
pub fn bar(amount: u64, limit: u64, width: usize) -> String {
    let filled = (u128::from(amount) * width as u128).div_ceil(limit.max(1).into());
    let filled = filled.min(width as u128) as usize;
    let end = if amount > limit { '>' } else { ']' };
    format!("[{}{}{end}", "#".repeat(filled), "-".repeat(width - filled))
}

/// Rounded down, so that only a job that is near a limit shows 80%.
pub fn percent(usage: Usage) -> Option<String> {
    let percent = u128::from(usage.peak) * 100 / u128::from(usage.limit?.max(1));
    if percent == 0 && usage.peak > 0 {
        return Some("<1%".into());
    }
    Some(format!("{percent}%"))
}

pub fn amount(limit: Limit, amount: u64) -> String {
    match limit {
        Limit::Qps | Limit::Contexts => text::count(amount),
        Limit::Memory | Limit::Memlock => text::bytes(amount),
    }
}

/// Such as `[##--------] 52 of 262 (19%)`.
pub fn against(limit: Limit, usage: Usage, width: usize) -> String {
    let peak = amount(limit, usage.peak);
    let (Some(most), Some(percent)) = (usage.limit, percent(usage)) else {
        return peak;
    };
    let bar = bar(usage.peak, most, width);
    format!("{bar} {peak} of {} ({percent})", amount(limit, most))
}
