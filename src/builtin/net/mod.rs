//! Modules for the network and the firewall.

family! {}
