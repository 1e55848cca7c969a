//! The largest job that fits, on full nodes like a given one. It is `MOST_RANKS` or more if any size
//! fits.

use super::request::Request;
use super::succession;
use crate::amounts::Amounts;
use crate::job::MOST_RANKS;
use crate::layout::Shape;
use crate::pinning;
use crate::stack::{Configuration, Stack};

/// For a stack that is left alone, and so may change its transport on the way.
pub fn as_it_is(stack: &Stack, request: Request, node: Shape) -> u64 {
    let facts = request.facts();
    let mut size = facts.ranks;
    let mut known_to_fit = 0;
    loop {
        let way = succession::at_size(stack, &facts, size);
        let largest = with(&way, request.limits(), node);
        let Some(most_ranks) = way.most_ranks else {
            return largest.max(known_to_fit);
        };
        known_to_fit = known_to_fit.max(largest.min(most_ranks / node.local * node.local));
        let next_size = known_to_fit + node.local;
        if next_size <= most_ranks {
            return known_to_fit;
        }
        size = next_size;
    }
}

/// For a configuration that holds at every size, on nodes that save what memory they must.
pub fn under_qpguard(stack: &Stack, way: &Configuration, request: Request, node: Shape) -> u64 {
    let saving = Configuration {
        model: pinning::leanest(stack, &request.facts(), way),
        ..way.clone()
    };
    let limits = request.limits();
    with(way, limits, node).max(with(&saving, limits, node))
}

pub(super) fn with(way: &Configuration, limits: Amounts, node: Shape) -> u64 {
    let mut nodes_that_fit = 0;
    let mut too_many = MOST_RANKS.div_ceil(node.local) + 1;
    while too_many - nodes_that_fit > 1 {
        let nodes = nodes_that_fit.midpoint(too_many);
        let shape = Shape {
            ranks: nodes * node.local,
            nodes,
            ..node
        };
        if way.to_judge(way.model.demand(shape)).fits(limits) {
            nodes_that_fit = nodes;
        } else {
            too_many = nodes;
        }
    }
    nodes_that_fit * node.local
}
