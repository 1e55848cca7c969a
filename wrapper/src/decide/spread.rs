//! `--route spread`: gives this rank one adapter, through its MPI library's own variable.

use super::outcome::Decision;
use super::rank_facts::{RankFacts, ThisNode};
use crate::node::cache;
use qpguard_host::{identity, variables};
use qpguard_planner::env::Variable;
use qpguard_planner::plan::Request;
use qpguard_planner::route::{self, NotSpread};

pub fn choose_adapter(rank: RankFacts, request: Request, node: &ThisNode, decision: &mut Decision) {
    let stacks = request.stacks();
    let chosen = match route::users_choice(&stacks, request.settings()) {
        Some(setting) => Err(NotSpread::UsersChoice(setting)),
        None => qpguard_host::route::choose(&node.listed, rank.env, cache::folder()),
    };
    match chosen {
        Ok(adapter) => {
            decision
                .node_local
                .merge(route::settings_for(&adapter, &stacks));
            decision
                .node_local
                .add(Variable::new(variables::ROUTE, adapter.name));
        }
        Err(why) if rank.launch.placement.local_rank.unwrap_or(0) == 0 => {
            let host = identity::host_name();
            decision
                .notices
                .push(format!("--route spread changes nothing on {host}: {why}"));
        }
        Err(why) => log::debug!("this rank is not given an adapter: {why}"),
    }
}
