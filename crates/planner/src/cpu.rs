//! The kinds of CPU that make a difference to what UCX pins.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Cpu {
    /// Naples, Rome, Milan and Genoa.
    AmdZen1To4,
    /// Turin.
    AmdFromZen5,
    IntelEmeraldRapids,
    OtherX86,
}

impl Cpu {
    /// From the kernel's `cpu:type:x86,ven0002fam0019mod0001:feature:...`. None for another
    /// architecture, whose line names no model.
    pub fn from_modalias(line: &str) -> Option<Self> {
        const INTEL: u32 = 0;
        const AMD: u32 = 2;
        let number_after = |key: &str| {
            let (_, rest) = line.split_once(key)?;
            u32::from_str_radix(rest.get(..4)?, 16).ok()
        };
        let vendor = number_after("x86,ven")?;
        let family = number_after("fam")?;
        let model = number_after("mod")?;
        Some(match (vendor, family, model) {
            (AMD, 0x17..=0x19, _) => Self::AmdZen1To4,
            (AMD, 0x1a.., _) => Self::AmdFromZen5,
            (INTEL, 6, 0xcf) => Self::IntelEmeraldRapids,
            _ => Self::OtherX86,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cpu_is_told_by_its_vendor_family_and_model() {
        for (kind, expected) in [
            ("x86,ven0002fam0017mod0031", Some(Cpu::AmdZen1To4)),
            ("x86,ven0002fam0019mod0001", Some(Cpu::AmdZen1To4)),
            ("x86,ven0002fam001Amod0002", Some(Cpu::AmdFromZen5)),
            ("x86,ven0002fam0015mod0002", Some(Cpu::OtherX86)),
            ("x86,ven0000fam0006mod00CF", Some(Cpu::IntelEmeraldRapids)),
            ("x86,ven0000fam0006mod0055", Some(Cpu::OtherX86)),
            ("x86,ven00", None),
            ("aarch64", None),
        ] {
            let line = format!("cpu:type:{kind}:feature:,0000,0002");
            assert_eq!(Cpu::from_modalias(&line), expected, "{kind}");
        }
    }
}
