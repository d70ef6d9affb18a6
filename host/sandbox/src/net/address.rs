//! Name resolution, and which addresses count as the public internet.

use std::collections::BTreeMap;
use std::error::Error;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::Semaphore;

/// A lookup keeps a blocking thread until it ends, even if nobody waits for it. The rest of creel needs some too.
static LOOKUPS: Semaphore = Semaphore::const_new(64);

/// Whether `address` is outside every range that IANA sets aside for special use.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => !matches!(
            v4.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 0, 0 | 2, _]
                | [192, 88, 99, _]
                | [192, 168, ..]
                | [198, 18 | 19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
                // Azure's platform services, which only the machine itself should reach.
                | [168, 63, 129, 16]
        ),
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 carry an IPv4 address, which is where the packets end up.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from((u32::from(high) << 16) | u32::from(low)).into())
            }
            [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

/// A name that leads to an address which is not public.
#[derive(Debug, thiserror::Error)]
#[error("the name has a private address")]
pub struct Private;

impl Private {
    pub fn caused(error: &(dyn Error + 'static)) -> bool {
        std::iter::successors(Some(error), |error| (*error).source()).any(|error| error.is::<Self>())
    }
}

/// Hands the client only addresses that it has checked, so a name cannot change between the check and the dial.
#[derive(Clone)]
pub struct Resolver {
    /// `network.hosts`, which goes before the system's resolver.
    pub hosts: Arc<BTreeMap<String, IpAddr>>,
    pub private_too: bool,
}

impl Resolver {
    pub async fn addresses(&self, name: &str) -> std::io::Result<Vec<IpAddr>> {
        if let Some(address) = self.hosts.get(name.trim_end_matches('.')) {
            return Ok(vec![*address]);
        }
        let (permit, name) = (LOOKUPS.acquire().await, name.to_owned());
        let look_up = move || {
            let _permit = permit;
            Ok((name, 0).to_socket_addrs()?.map(|socket| socket.ip()).collect())
        };
        tokio::task::spawn_blocking(look_up).await?
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let resolver = self.clone();
        Box::pin(async move {
            let addresses = resolver.addresses(name.as_str()).await?;
            if !resolver.private_too && !addresses.iter().copied().all(is_public) {
                return Err(Private.into());
            }
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Resolves through a stub table. Nothing is dialled.
    async fn resolves(address: &str, private_too: bool) -> bool {
        let hosts = Arc::new([("stub.test".to_string(), address.parse().unwrap())].into());
        Resolver { hosts, private_too }.resolve("stub.test".parse().unwrap()).await.is_ok()
    }

    #[tokio::test]
    async fn a_name_with_a_special_address_resolves_only_where_the_operator_named_it() {
        let special = "127.0.0.1 0.0.0.0 10.1.2.3 100.64.0.1 169.254.1.1 172.31.0.1 192.168.0.1 198.18.0.1 224.0.0.1 \
                       255.255.255.255 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001::1";
        for address in special.split(' ') {
            assert_eq!((resolves(address, false).await, resolves(address, true).await), (false, true), "{address}");
        }
    }

    #[tokio::test]
    async fn a_name_with_a_public_address_resolves() {
        for address in ["93.184.216.34", "172.32.0.1", "100.128.0.1", "2606:4700::1", "64:ff9b::5db8:d822"] {
            assert!(resolves(address, false).await, "{address}");
        }
    }
}
