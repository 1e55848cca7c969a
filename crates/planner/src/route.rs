//! `--route spread`: which of a node's adapters a rank gets. A QP cannot move, so this is decided
//! before any adapter is opened.

use crate::settings::NodeSettings;
use crate::stack::Stack;
use crate::user_settings::UserSettings;

/// An adapter with an active port.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub name: String,
    pub port: u32,
    pub is_ethernet: bool,
    /// Equal for ports that can reach each other, as far as a node can tell.
    pub subnet: Option<String>,
    /// Whether it is on a NUMA node that this process may run on.
    pub is_near: bool,
}

/// Why ranks are not spread.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NotSpread {
    #[error("your {0} is kept")]
    UsersChoice(String),
    #[error("fewer than two adapters have an active port")]
    TooFewAdapters,
    #[error("{0} and {1} may be on separate fabrics")]
    SeparateFabrics(String, String),
}

/// The adapters among which a rank may choose. There is at least one.
#[derive(Debug)]
pub struct Rotation {
    adapters: Vec<Candidate>,
    /// Whether the local rank is a fair turn. It is not where the ranks that are bound to one
    /// socket, and so have these adapters, may be every second one.
    pub goes_by_local_rank: bool,
}

impl Rotation {
    pub fn among(up: &[Candidate]) -> Result<Self, NotSpread> {
        let mut adapters = up.to_vec();
        // Beside InfiniBand, an Ethernet adapter is a side network.
        if adapters.iter().any(|adapter| !adapter.is_ethernet) {
            adapters.retain(|adapter| !adapter.is_ethernet);
        }
        check_one_fabric(&adapters)?;
        if adapters.iter().any(|adapter| adapter.is_near) {
            adapters.retain(|adapter| adapter.is_near);
        }
        let goes_by_local_rank = adapters.len() == 1 || up.iter().all(|adapter| adapter.is_near);
        Ok(Self {
            adapters,
            goes_by_local_rank,
        })
    }

    /// The adapters' names, run together.
    pub fn names(&self) -> String {
        self.adapters
            .iter()
            .map(|adapter| adapter.name.as_str())
            .collect()
    }

    pub fn adapter_for(&self, turn: u64) -> &Candidate {
        &self.adapters[(turn % self.adapters.len() as u64) as usize]
    }
}

fn check_one_fabric(adapters: &[Candidate]) -> Result<(), NotSpread> {
    let [first, _, ..] = adapters else {
        return Err(NotSpread::TooFewAdapters);
    };
    for other in adapters.iter().skip(1) {
        if other.subnet.is_none() || other.subnet != first.subnet {
            return Err(NotSpread::SeparateFabrics(
                first.name.clone(),
                other.name.clone(),
            ));
        }
    }
    Ok(())
}

/// The user's own choice of devices for any of these stacks, as `NAME=VALUE`.
pub fn users_choice(stacks: &[&Stack], settings: UserSettings) -> Option<String> {
    let mut variables = stacks.iter().flat_map(|stack| stack.device_variables);
    variables.find_map(|name| settings.describe(name))
}

/// The variables that hold each of these stacks to one adapter.
pub fn settings_for(adapter: &Candidate, stacks: &[&Stack]) -> NodeSettings {
    let mut settings = NodeSettings::default();
    for stack in stacks {
        if let Some(variable) = stack.select_device(&adapter.name, adapter.port) {
            settings.add(variable);
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(name: &str, subnet: &str, is_near: bool) -> Candidate {
        Candidate {
            name: name.into(),
            port: 1,
            is_ethernet: subnet == "ethernet",
            subnet: Some(subnet.into()),
            is_near,
        }
    }

    fn names(up: &[Candidate]) -> Result<String, NotSpread> {
        Ok(Rotation::among(up)?.names())
    }

    #[test]
    fn only_near_adapters_on_one_fabric_are_used() {
        let four = [
            on("a", "x", false),
            on("b", "x", true),
            on("c", "x", true),
            on("d", "ethernet", true),
        ];
        assert_eq!(names(&four).unwrap(), "bc");
        assert_eq!(
            names(&[on("a", "x", false), on("b", "x", false)]).unwrap(),
            "ab"
        );
        assert_eq!(
            names(&[on("a", "x", true), on("b", "y", false)]),
            Err(NotSpread::SeparateFabrics("a".into(), "b".into()))
        );
        assert_eq!(
            names(&[on("a", "x", true), on("b", "ethernet", true)]),
            Err(NotSpread::TooFewAdapters)
        );
    }
}
