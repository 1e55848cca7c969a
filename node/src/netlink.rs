//! The kernel's adapter-wide counts, which include other users and the kernel itself.

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};
use std::time::Duration;

const NLDEV_RES_GET: u16 = (5 << 10) + 9;
const ATTR_DEV_NAME: u16 = 2;
const ATTR_RES_SUMMARY: u16 = 15;
const ATTR_ENTRY_NAME: u16 = 17;
const ATTR_ENTRY_CURRENT: u16 = 18;
const HEADER: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Usage {
    pub adapter: String,
    pub qps: u64,
    /// How many times the device is open.
    pub open: Option<u64>,
}

/// What `rdma resource` shows. Empty where the kernel does not tell.
pub fn usage() -> Vec<Usage> {
    dump().unwrap_or_default()
}

pub fn qps_on(adapter: &str) -> Option<u64> {
    usage()
        .into_iter()
        .find(|usage| usage.adapter == adapter)
        .map(|usage| usage.qps)
}

fn dump() -> Option<Vec<Usage>> {
    let socket = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        Some(net::netlink::RDMA),
    )
    .ok()?;
    sockopt::set_socket_timeout(
        &socket,
        sockopt::Timeout::Recv,
        Some(Duration::from_secs(1)),
    )
    .ok()?;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let request = [
        &(HEADER as u32).to_ne_bytes()[..],
        &NLDEV_RES_GET.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
    ]
    .concat();
    net::send(&socket, &request, SendFlags::empty()).ok()?;

    let (mut found, mut buffer) = (Vec::new(), vec![0; 16 << 10]);
    loop {
        let (length, _) =
            rustix::io::retry_on_intr(|| net::recv(&socket, &mut *buffer, RecvFlags::empty()))
                .ok()?;
        let mut rest = buffer.get(..length).filter(|reply| reply.len() >= HEADER)?;
        while let Some((&[a, b, c, d, low, high], _)) = rest.split_first_chunk() {
            let size = u32::from_ne_bytes([a, b, c, d]) as usize;
            if u16::from_ne_bytes([low, high]) != NLDEV_RES_GET {
                return Some(found);
            }
            found.extend(parse(rest.get(HEADER..size)?));
            rest = rest.get(size.next_multiple_of(4)..).unwrap_or_default();
        }
    }
}

fn parse(message: &[u8]) -> Option<Usage> {
    let name = attribute(message, ATTR_DEV_NAME)?.strip_suffix(b"\0")?;
    let current = |wanted: &[u8]| {
        let mut entries = attributes(attribute(message, ATTR_RES_SUMMARY)?);
        let (_, entry) =
            entries.find(|(_, entry)| attribute(entry, ATTR_ENTRY_NAME) == Some(wanted))?;
        Some(u64::from_ne_bytes(
            attribute(entry, ATTR_ENTRY_CURRENT)?.try_into().ok()?,
        ))
    };
    Some(Usage {
        adapter: crate::text::printable(&String::from_utf8_lossy(name)),
        qps: current(b"qp\0")?,
        open: current(b"ctx\0"),
    })
}

fn attribute(bytes: &[u8], wanted: u16) -> Option<&[u8]> {
    attributes(bytes)
        .find(|(kind, _)| *kind == wanted)
        .map(|(_, value)| value)
}

fn attributes(mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let &[a, b, low, high] = rest.first_chunk()?;
        let size = usize::from(u16::from_ne_bytes([a, b]));
        let value = rest.get(4..size)?;
        rest = rest.get(size.next_multiple_of(4)..).unwrap_or_default();
        Some((
            u16::from_ne_bytes([low, high]) & libc::NLA_TYPE_MASK as u16,
            value,
        ))
    })
}
