//! An adapter's kernel driver. Its name does not tell, since udev may have renamed it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Driver {
    /// Connect-IB, and ConnectX-4 and later.
    Mlx5,
    /// ConnectX to ConnectX-3.
    Mlx4,
    /// Amazon's Elastic Fabric Adapter.
    Efa,
    Other,
}

impl Driver {
    /// From the name in the adapter's link `device/driver` in sysfs.
    pub fn named(name: &str) -> Self {
        if name.starts_with("mlx5") {
            Self::Mlx5
        } else if name.starts_with("mlx4") {
            Self::Mlx4
        } else if name == "efa" {
            Self::Efa
        } else {
            Self::Other
        }
    }

    /// From `vendor_id` and `vendor_part_id`. None for a Mellanox part that we do not know.
    pub fn of_part(vendor: u32, part: Option<u32>) -> Option<Self> {
        const MELLANOX: [u32; 2] = [0x02c9, 0x15b3];
        const AMAZON: u32 = 0x1d0f;
        if vendor == AMAZON {
            return Some(Self::Efa);
        }
        if !MELLANOX.contains(&vendor) {
            return Some(Self::Other);
        }
        // The second ranges are BlueField and the first ConnectX.
        match part? {
            0x1011..=0x10ff | 0xa2d2..=0xa2ff => Some(Self::Mlx5),
            0x1002..=0x1010 | 0x6340..=0x6778 => Some(Self::Mlx4),
            _ => None,
        }
    }

    pub fn is_mellanox(self) -> bool {
        matches!(self, Self::Mlx5 | Self::Mlx4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_part_number_tells_mellanoxs_drivers_apart() {
        let mellanox = |part| Driver::of_part(0x02c9, part);
        for connectx_2_and_3 in [26_428, 4099, 4103] {
            assert_eq!(mellanox(Some(connectx_2_and_3)), Some(Driver::Mlx4));
        }
        for later in [4113, 4119, 4124, 4129, 41_692] {
            assert_eq!(mellanox(Some(later)), Some(Driver::Mlx5));
        }
        assert_eq!(mellanox(None), None);
        assert_eq!(Driver::of_part(0x1d0f, None), Some(Driver::Efa));
        assert_eq!(Driver::of_part(0x8086, Some(4119)), Some(Driver::Other));
    }
}
