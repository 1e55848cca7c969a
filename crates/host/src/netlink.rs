//! The kernel's adapter-wide counts, which include other users and the kernel itself.

use qpguard_planner::text;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};
use std::os::fd::OwnedFd;
use std::time::Duration;
use zerocopy::{FromBytes, Immutable, IntoBytes};

// From the kernel's rdma_netlink.h.
const NLDEV_RES_GET: u16 = (5 << 10) + 9;
const ATTR_DEV_NAME: u16 = 2;
const ATTR_RES_SUMMARY: u16 = 15;
const ATTR_ENTRY_NAME: u16 = 17;
const ATTR_ENTRY_CURRENT: u16 = 18;
/// Messages and attributes are padded to this.
const ALIGNMENT: usize = 4;

/// `nlmsghdr`.
#[derive(Default, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct MessageHeader {
    size: u32,
    kind: u16,
    flags: u16,
    sequence: u32,
    port: u32,
}

/// `nlattr`.
#[derive(FromBytes)]
#[repr(C)]
struct AttributeHeader {
    size: u16,
    kind: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AdapterUsage {
    pub adapter: String,
    pub qps: u64,
    /// How many times the device is open.
    pub open_contexts: Option<u64>,
}

/// What `rdma resource` shows. Empty where the kernel does not tell.
pub fn usage() -> Vec<AdapterUsage> {
    dump().unwrap_or_else(|error| {
        log::debug!("the kernel's counts are unknown: {error}");
        Vec::new()
    })
}

pub fn qps_on(adapter: &str) -> Option<u64> {
    Some(
        usage()
            .into_iter()
            .find(|usage| usage.adapter == adapter)?
            .qps,
    )
}

fn send_request() -> Result<OwnedFd, Errno> {
    let socket = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::RAW,
        SocketFlags::CLOEXEC,
        Some(net::netlink::RDMA),
    )?;
    sockopt::set_socket_timeout(
        &socket,
        sockopt::Timeout::Recv,
        Some(Duration::from_secs(1)),
    )?;
    let request = MessageHeader {
        size: size_of::<MessageHeader>() as u32,
        kind: NLDEV_RES_GET,
        flags: (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16,
        ..MessageHeader::default()
    };
    net::send(&socket, request.as_bytes(), SendFlags::empty())?;
    Ok(socket)
}

fn dump() -> Result<Vec<AdapterUsage>, Errno> {
    let socket = send_request()?;
    let mut found = Vec::new();
    let mut buffer = vec![0; 16 << 10];
    loop {
        let (length, _) =
            rustix::io::retry_on_intr(|| net::recv(&socket, &mut *buffer, RecvFlags::empty()))?;
        if length < size_of::<MessageHeader>() {
            return Err(Errno::BADMSG);
        }
        let mut rest = buffer.get(..length).unwrap_or_default();
        while let Ok((header, _)) = MessageHeader::read_from_prefix(rest) {
            // Any other kind of message ends the dump.
            if header.kind != NLDEV_RES_GET {
                return Ok(found);
            }
            let size = header.size as usize;
            let body = rest
                .get(size_of::<MessageHeader>()..size)
                .ok_or(Errno::BADMSG)?;
            found.extend(parse_adapter(body));
            rest = rest
                .get(size.next_multiple_of(ALIGNMENT)..)
                .unwrap_or_default();
        }
    }
}

fn parse_adapter(message: &[u8]) -> Option<AdapterUsage> {
    let name = attribute(message, ATTR_DEV_NAME)?.strip_suffix(b"\0")?;
    let summary = attribute(message, ATTR_RES_SUMMARY)?;
    Some(AdapterUsage {
        adapter: text::printable(&String::from_utf8_lossy(name)),
        qps: count_of(summary, b"qp\0")?,
        open_contexts: count_of(summary, b"ctx\0"),
    })
}

fn count_of(summary: &[u8], resource: &[u8]) -> Option<u64> {
    for entry in attributes(summary) {
        if attribute(entry.value, ATTR_ENTRY_NAME) == Some(resource) {
            return u64::read_from_bytes(attribute(entry.value, ATTR_ENTRY_CURRENT)?).ok();
        }
    }
    None
}

struct Attribute<'a> {
    kind: u16,
    value: &'a [u8],
}

fn attribute(bytes: &[u8], kind: u16) -> Option<&[u8]> {
    Some(
        attributes(bytes)
            .into_iter()
            .find(|attribute| attribute.kind == kind)?
            .value,
    )
}

fn attributes(mut rest: &[u8]) -> Vec<Attribute<'_>> {
    let mut found = Vec::new();
    while let Ok((header, _)) = AttributeHeader::read_from_prefix(rest) {
        let size = usize::from(header.size);
        let Some(value) = rest.get(size_of::<AttributeHeader>()..size) else {
            break;
        };
        found.push(Attribute {
            kind: header.kind & libc::NLA_TYPE_MASK as u16,
            value,
        });
        rest = rest
            .get(size.next_multiple_of(ALIGNMENT)..)
            .unwrap_or_default();
    }
    found
}
