//! Blocks requests to local and private addresses, so that a model, or a page that it has read,
//! cannot reach this machine or its network.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Result, ensure};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// A DNS resolver that rejects a name with any address that is not public. The client connects to
/// the very addresses that were checked, which prevents DNS rebinding.
pub(super) struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<SocketAddr> =
                tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            addresses
                .iter()
                .try_for_each(|address| check(address.ip()))?;
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

/// Checks a URL whose host is an IP address, because the resolver is not called for those.
pub(super) fn check_literal(url: &Url) -> Result<()> {
    match url.host() {
        Some(Host::Ipv4(address)) => check(address.into()),
        Some(Host::Ipv6(address)) => check(address.into()),
        _ => Ok(()),
    }
}

fn check(address: IpAddr) -> Result<()> {
    ensure!(
        is_public(address),
        "{address} is a private or local address, which this host does not allow"
    );
    Ok(())
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_special = matches!(
        address.octets(),
        // "This network", carrier-grade NAT, protocol assignments, benchmarking, multicast and up.
        [0, ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..] | [224..=255, ..]
    );
    !(is_special || address.is_loopback() || address.is_private() || address.is_link_local())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // IPv4 inside IPv6: mapped, through NAT64, and 6to4.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => is_public_v4((u32::from(high) << 16 | u32::from(low)).into()),
        // Teredo also embeds an IPv4 address, and is refused outright.
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(host: &str) -> bool {
        check_literal(&Url::parse(&format!("http://{host}/")).unwrap()).is_ok()
    }

    #[test]
    fn local_addresses_are_refused_in_every_spelling() {
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.1 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 \
            192.168.0.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255 [::] [::1] [fe80::1] \
            [fd00::1] [ff02::1] [::ffff:10.0.0.1] [::127.0.0.1] [64:ff9b::7f00:1] [2002:c0a8:1::]";
        for host in hosts.split_whitespace() {
            assert!(!allows(host), "{host}");
        }
    }

    #[test]
    fn their_public_neighbours_are_allowed() {
        let hosts = "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.128.0.0 [2600::1] \
            [::ffff:11.0.0.0] [64:ff9b::b00:0]";
        for host in hosts.split_whitespace() {
            assert!(allows(host), "{host}");
        }
    }
}
