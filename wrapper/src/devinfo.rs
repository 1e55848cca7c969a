//! The output of `ibv_devinfo -v`, as people paste it.
//!
//! It is read as a stream of words, so quoting, prompts, host prefixes and re-wrapped lines do not matter.

use crate::fabric::{Adapter, Capabilities};
use crate::options::MOST_QPS;
use qpguard_node::{text, verbs};

#[derive(Default)]
struct Block {
    name: Option<String>,
    max_qp: Option<u64>,
    vendor: Option<u32>,
    flags: Option<u64>,
    is_iwarp: bool,
    /// (active, Ethernet)
    ports: Vec<(bool, bool)>,
}

impl Block {
    fn into_adapter(self) -> Option<Adapter> {
        let xrc = self
            .flags
            .map(|flags| flags & u64::from(verbs::DEVICE_XRC) != 0);
        let active: Vec<_> = self.ports.iter().filter(|port| port.0).collect();
        Some(Adapter {
            name: self.name.unwrap_or_default(),
            capabilities: Some(Capabilities {
                max_qp: self.max_qp?,
                vendor: self.vendor,
                xrc,
            }),
            // A fragment may end before the ports.
            active_ports: if self.ports.is_empty() {
                1
            } else {
                active.len() as u64
            },
            ethernet: self.is_iwarp
                || (self.ports.iter().any(|port| port.1) && active.iter().all(|port| port.1)),
            cgroup_objects: None,
        })
    }
}

/// Never empty.
pub fn parse(content: &str) -> Result<Vec<Adapter>, String> {
    let is_gap = |c: char| c.is_whitespace() || ":>|`*\"=\u{200b}\u{feff}".contains(c);
    let lines = content.split_inclusive('\n').zip(1u64..);
    let mut words = lines
        .flat_map(|(line, number)| {
            line.split(is_gap)
                .filter(|word| !word.is_empty())
                .map(move |word| (word, number))
        })
        .peekable();
    let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();

    let (mut blocks, mut block) = (Vec::new(), Block::default());
    while let (Some((key, _)), Some(&(value, line))) = (words.next(), words.peek()) {
        match key {
            "hca_id" if value != "hca_id" => blocks.push(std::mem::replace(
                &mut block,
                Block {
                    name: Some(text::printable(value)),
                    ..Block::default()
                },
            )),
            // The word also stands in a prompt such as `ibv_devinfo -v | grep max_qp`.
            "max_qp"
                if value
                    .trim_start_matches('-')
                    .starts_with(|c: char| c.is_ascii_digit()) =>
            {
                let max_qp = crate::typed::count(MOST_QPS)(value)
                    .map_err(|why| format!("line {line}: max_qp is `{value:.40}`: {why}"))?;
                if block.max_qp.is_some() {
                    blocks.push(std::mem::take(&mut block));
                }
                block.max_qp = Some(max_qp);
            }
            "vendor_id" => block.vendor = hex(value).and_then(|vendor| vendor.try_into().ok()),
            "device_cap_flags" => block.flags = hex(value),
            "transport" => block.is_iwarp = value == "iWARP",
            "state" if value.starts_with("PORT_") => {
                block.ports.push((value.starts_with("PORT_ACTIVE"), false))
            }
            "link_layer" => match block.ports.last_mut() {
                Some(port) => port.1 = value == "Ethernet",
                None => block.ports.push((true, value == "Ethernet")),
            },
            _ => {}
        }
    }
    let adapters: Vec<_> = blocks
        .into_iter()
        .chain([block])
        .filter_map(Block::into_adapter)
        .collect();
    if adapters.is_empty() {
        Err("it has no max_qp; run `ibv_devinfo -v` on a compute node again, with the -v".into())
    } else {
        Ok(adapters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "hca_id:\tmlx4_0\n\ttransport:\tInfiniBand (0)\n\tvendor_id:\t0x02c9\n\tmax_qp:\t261056\n\tmax_qp_wr:\t16351\n\
        \tdevice_cap_flags:\t0x007c9c76\n\t\tPORT_ACTIVE_EVENT\n\t\tport:\t1\n\t\tstate:\tPORT_ACTIVE (4)\n\t\tlink_layer:\tIB\n\
        \t\tport:\t2\n\t\tstate:\tPORT_DOWN (1)\n\t\tlink_layer:\tEthernet\n";

    fn limits(content: &str) -> Vec<u64> {
        parse(content)
            .unwrap()
            .iter()
            .map(|adapter| adapter.capabilities.unwrap().max_qp)
            .collect()
    }

    #[test]
    fn every_way_of_pasting_gives_the_same_adapter() {
        let capabilities = Some(Capabilities {
            max_qp: 261_056,
            vendor: Some(0x2c9),
            xrc: Some(true),
        });
        let expected = [Adapter {
            name: "mlx4_0".into(),
            capabilities,
            active_ports: 1,
            ..Adapter::default()
        }];
        let prefixed = |prefix: &str| {
            CLEAN
                .lines()
                .map(|line| format!("{prefix}{line}\n"))
                .collect::<String>()
        };
        for pasted in [
            CLEAN.into(),
            prefixed("> > "),
            prefixed("node7: "),
            CLEAN.replace('\n', "\r\n"),
            CLEAN.replace('\n', "\r"),
            CLEAN.replace('\n', " "),
            CLEAN.replace('\t', "\u{a0}"),
            CLEAN.replace(":\t", ":\n> "),
            CLEAN.replace("261056", "261,056"),
            format!(
                "Here is the max_qp of our card:\n```\n[root@n1 ~]# ibv_devinfo -v | grep -e hca_id -e max_qp\n{CLEAN}```\nThanks"
            ),
        ] {
            assert_eq!(parse(&pasted).unwrap(), expected, "{pasted}");
        }
    }

    #[test]
    fn fragments_and_several_adapters() {
        assert_eq!(limits("  max_qp:  131073\n  max_qp_wr: 4351"), [131_073]);
        assert_eq!(
            limits("$ ibv_devinfo -v | grep -w max_qp\n max_qp: 9\n max_qp: 8"),
            [9, 8]
        );
        assert_eq!(
            limits(&format!("{CLEAN}hca_id: efa_0\nhca_id: b\nmax_qp: 7")),
            [261_056, 7]
        );
    }

    #[test]
    fn a_missing_or_doubtful_limit_is_named() {
        assert!(
            parse("hca_id: efa_0\n port: 1")
                .unwrap_err()
                .contains("with the -v")
        );
        for doubtful in ["262.144", "0", "-1", "2.6E+05"] {
            assert!(
                parse(&format!("hca_id: a\nmax_qp: {doubtful}"))
                    .unwrap_err()
                    .starts_with("line 2: ")
            );
        }
    }
}
