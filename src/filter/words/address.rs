//! Tells the addresses of web pages and of mail, which stay one word whatever marks they hold.

use std::net::Ipv4Addr;

use super::classes::is_lower_case;

pub(super) fn is_address(chunk: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.len() > 1 && scheme.chars().all(|one| one.is_alphanumeric() || "_+-.".contains(one))
    };
    let after_scheme = chunk.split_once("://").filter(|(scheme, _)| is_scheme(scheme));
    let after_user = chunk.rsplit_once('@').filter(|(user, _)| !user.is_empty());
    begins_with_host(chunk)
        || [after_scheme, after_user].iter().flatten().any(|(_, rest)| begins_with_host(rest))
}

/// Whether `text` is a host, with any port and path.
fn begins_with_host(text: &str) -> bool {
    let authority = text.split(['/', '?', '#']).next().unwrap_or(text);
    let is_port = |port: &str| (2..=5).contains(&port.len()) && port.parse::<u32>().is_ok();
    let host = authority.split_once(':').filter(|(_, port)| is_port(port));
    let host = host.map_or(authority, |(host, _)| host);
    let Some((labels, top_level)) = host.rsplit_once('.') else { return false };
    let is_name = (2..=63).contains(&top_level.chars().count())
        && top_level.chars().all(is_lower_case)
        && labels.split('.').all(is_label);
    is_name || host.parse().is_ok_and(|ip: Ipv4Addr| !ip.is_private() && !ip.is_loopback())
}

fn is_label(label: &str) -> bool {
    let is_plain = |one: char| one.is_ascii_alphanumeric() || ('¡'..='\u{ffff}').contains(&one);
    label.starts_with(is_plain)
        && label.ends_with(is_plain)
        && label.chars().count() <= 64
        && label.chars().all(|one| is_plain(one) || one == '-' || one == '_')
}
