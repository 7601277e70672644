//! Modules for the network and the firewall.

mod request;

family! {
    get_url,
    iptables,
    known_hosts,
    ufw,
    uri,
    wait_for,
    wait_for_connection,
}
