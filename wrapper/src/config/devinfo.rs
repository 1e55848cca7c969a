//! The output of `ibv_devinfo -v`, as people paste it.
//!
//! It is read as a stream of words, so quoting, prompts, host prefixes and re-wrapped lines do not
//! matter.

use super::values::{self, MOST_QPS};
use qpguard_host::verbs::abi;
use qpguard_planner::adapter::{Adapter, Capabilities, Doorbells};
use qpguard_planner::text;
use serde::{Deserialize, Serialize};

#[derive(Debug, Deserialize, Serialize, thiserror::Error)]
pub enum BadDevinfo {
    #[error("it has no max_qp; run `ibv_devinfo -v` on a compute node again, with the -v")]
    NoLimit,
    #[error("line {line}: max_qp is `{typed:.40}`: {expected}")]
    DoubtfulLimit {
        line: usize,
        typed: String,
        expected: String,
    },
}

/// Never empty.
pub fn parse(content: &str) -> Result<Vec<Adapter>, BadDevinfo> {
    let mut reader = Reader::default();
    let mut previous = "";
    for (index, line) in content.split_inclusive('\n').enumerate() {
        for word in line.split(is_gap).filter(|word| !word.is_empty()) {
            reader.take_pair(previous, word, index + 1)?;
            previous = word;
        }
    }
    reader.end_adapter();
    if reader.adapters.is_empty() {
        return Err(BadDevinfo::NoLimit);
    }
    Ok(reader.adapters)
}

fn is_gap(character: char) -> bool {
    character.is_whitespace() || ":>|`*\"=\u{200b}\u{feff}".contains(character)
}

#[derive(Default)]
struct Reader {
    adapters: Vec<Adapter>,
    current: Block,
}

/// What has been read of one adapter.
#[derive(Default)]
struct Block {
    name: String,
    max_qp: Option<u64>,
    vendor: Option<u32>,
    part: Option<u32>,
    flags: Option<u64>,
    has_dc: Option<bool>,
    is_ndr: bool,
    is_iwarp: bool,
    ports: Vec<Port>,
}

struct Port {
    is_active: bool,
    is_ethernet: bool,
}

impl Reader {
    /// Any word may be a key, and the word after it its value.
    fn take_pair(&mut self, key: &str, value: &str, line: usize) -> Result<(), BadDevinfo> {
        let block = &mut self.current;
        match key {
            "hca_id" if value != "hca_id" => {
                self.end_adapter();
                self.current.name = text::printable(value);
            }
            // The word also stands in a prompt such as `ibv_devinfo -v | grep max_qp`.
            "max_qp" if looks_like_a_number(value) => self.take_limit(value, line)?,
            "vendor_id" => block.vendor = hex(value).and_then(|vendor| vendor.try_into().ok()),
            "vendor_part_id" => block.part = value.parse().ok(),
            // In Gb/s for each lane. It follows its port's state.
            "active_speed" if block.ports.last().is_none_or(|port| port.is_active) => {
                block.is_ndr |= value.parse().is_ok_and(|speed: f32| speed >= 100.0);
            }
            // Only MLNX_OFED's tool tells of DC.
            _ if value == "EXP_DC_TRANSPORT" => block.has_dc = Some(true),
            "device_cap_flags" => block.flags = hex(value),
            "transport" => block.is_iwarp = value == "iWARP",
            "state" if value.starts_with("PORT_") => {
                let is_active = value.starts_with("PORT_ACTIVE");
                block.ports.push(Port {
                    is_active,
                    is_ethernet: false,
                });
            }
            "link_layer" => {
                let is_ethernet = value == "Ethernet";
                match block.ports.last_mut() {
                    Some(port) => port.is_ethernet = is_ethernet,
                    None => block.ports.push(Port {
                        is_active: true,
                        is_ethernet,
                    }),
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn take_limit(&mut self, typed: &str, line: usize) -> Result<(), BadDevinfo> {
        let max_qp =
            values::count(MOST_QPS)(typed).map_err(|expected| BadDevinfo::DoubtfulLimit {
                line,
                typed: typed.into(),
                expected: expected.to_string(),
            })?;
        // After a `grep max_qp`, each adapter is only this line.
        if self.current.max_qp.is_some() {
            self.end_adapter();
        }
        self.current.max_qp = Some(max_qp);
        Ok(())
    }

    fn end_adapter(&mut self) {
        let block = std::mem::take(&mut self.current);
        let Some(max_qp) = block.max_qp else { return };
        let has_xrc = block
            .flags
            .map(|flags| flags & u64::from(abi::DEVICE_XRC) != 0);
        let active: Vec<&Port> = block.ports.iter().filter(|port| port.is_active).collect();
        let is_roce = block.ports.iter().any(|port| port.is_ethernet)
            && active.iter().all(|port| port.is_ethernet);
        // The tool does not tell of a bond, but the driver names one so. Most have two ports.
        let bonded_ports = if is_roce && block.name.contains("_bond_") {
            2
        } else {
            0
        };
        self.adapters.push(Adapter {
            doorbells: Doorbells::default(),
            name: block.name,
            capabilities: Some(Capabilities {
                takes_uars_at_open: false,
                max_qp,
                vendor: block.vendor,
                part: block.part,
                has_xrc,
                has_dc: block.has_dc,
                is_ndr: block.is_ndr,
            }),
            device_driver: None,
            bonded_ports,
            // A fragment may end before the ports.
            active_ports: if block.ports.is_empty() {
                1
            } else {
                active.len() as u64
            },
            is_ethernet: block.is_iwarp || is_roce,
            cgroup_objects: None,
        });
    }
}

fn looks_like_a_number(word: &str) -> bool {
    word.trim_start_matches('-')
        .starts_with(|first: char| first.is_ascii_digit())
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "hca_id:\tmlx4_0\n\ttransport:\tInfiniBand (0)\n\
        \tvendor_id:\t0x02c9\n\tmax_qp:\t261056\n\tmax_qp_wr:\t16351\n\
        \tdevice_cap_flags:\t0x007c9c76\n\t\tPORT_ACTIVE_EVENT\n\
        \t\tport:\t1\n\t\tstate:\tPORT_ACTIVE (4)\n\t\tlink_layer:\tIB\n\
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
            has_xrc: Some(true),
            ..Capabilities::default()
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
                "Here is the max_qp of our card:\n```\n\
                 [root@n1 ~]# ibv_devinfo -v | grep -e hca_id -e max_qp\n{CLEAN}```\nThanks"
            ),
        ] {
            assert_eq!(parse(&pasted).unwrap(), expected, "{pasted}");
        }
    }

    #[test]
    fn the_part_the_speed_and_a_bond_are_read() {
        let adapter = |name: &str, rest: &str| {
            let pasted = format!("hca_id: {name}\nvendor_id: 0x02c9\nmax_qp: 9\n{rest}");
            parse(&pasted).unwrap().remove(0)
        };
        let port =
            |state, speed| format!("state: PORT_{state} (4)\nactive_speed: {speed} Gbps (128)");
        assert_eq!(
            adapter("ibp1", "vendor_part_id: 4099").has_dc(),
            Some(false)
        );
        assert_eq!(adapter("mlx4_0", "vendor_part_id: 4129").has_dc(), None);
        assert_eq!(
            adapter("a", "flags: 0x1\nEXP_DC_TRANSPORT").has_dc(),
            Some(true)
        );
        assert_eq!(adapter("a", &port("ACTIVE", "100.0")).paths(), 2);
        assert_eq!(adapter("a", &port("ACTIVE", "50.0")).paths(), 1);
        assert_eq!(adapter("a", &port("DOWN", "100.0")).paths(), 1);
        assert_eq!(adapter("mlx5_bond_0", "link_layer: Ethernet").paths(), 2);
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
                .to_string()
                .contains("with the -v")
        );
        for doubtful in ["262.144", "0", "-1", "2.6E+05"] {
            assert!(
                parse(&format!("hca_id: a\nmax_qp: {doubtful}"))
                    .unwrap_err()
                    .to_string()
                    .starts_with("line 2: ")
            );
        }
    }
}
