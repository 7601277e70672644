//! Modules for the network and the firewall.

pub mod get_url;
pub mod iptables;
pub mod known_hosts;
mod request;
pub mod ufw;
pub mod uri;
pub mod wait_for;
pub mod wait_for_connection;

pub static MODULES: &[&crate::module::Module] = &[
    &get_url::MODULE,
    &iptables::MODULE,
    &known_hosts::MODULE,
    &ufw::MODULE,
    &uri::MODULE,
    &wait_for::MODULE,
    &wait_for_connection::MODULE,
];
