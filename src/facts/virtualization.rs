//! Whether the node is a container or a virtual machine, or hosts them.

use super::hardware::firmware;
use super::text;
use crate::map;
use crate::system::Host;
use crate::value::Map;

/// A file of the firmware's table, how its value starts, and the hypervisor that this gives away.
const HYPERVISORS: &[(&str, &str, &str)] = &[
    ("product_name", "KVM", "kvm"),
    ("product_name", "Bochs", "kvm"),
    ("product_name", "AHV", "kvm"),
    ("product_name", "RHEV Hypervisor", "RHEV"),
    ("product_name", "VMware", "VMware"),
    ("product_name", "OpenStack", "openstack"),
    ("bios_vendor", "Xen", "xen"),
    ("bios_vendor", "innotek GmbH", "virtualbox"),
    ("sys_vendor", "oVirt", "oVirt"),
    ("sys_vendor", "Amazon EC2", "kvm"),
    ("sys_vendor", "DigitalOcean", "kvm"),
    ("sys_vendor", "Google", "kvm"),
    ("sys_vendor", "Hetzner", "kvm"),
    ("sys_vendor", "Nutanix", "kvm"),
    ("sys_vendor", "QEMU", "kvm"),
    ("sys_vendor", "Scaleway", "kvm"),
    ("sys_vendor", "KubeVirt", "KubeVirt"),
    ("sys_vendor", "Microsoft Corporation", "VirtualPC"),
    ("sys_vendor", "Parallels", "parallels"),
    ("sys_vendor", "OpenStack Foundation", "openstack"),
];

pub fn facts(host: &Host) -> Map {
    let mut guest = containers(host);
    let table = ["product_name", "bios_vendor", "sys_vendor"]
        .map(|name| (name, firmware(host, name).unwrap_or_default()));
    let says = |file: &str, start: &str| {
        table
            .iter()
            .any(|(name, value)| *name == file && value.starts_with(start))
    };
    let xen = host
        .exists("/proc/xen")
        .then(|| text(host, "/proc/xen/capabilities").unwrap_or_default());
    let is_xen_host = xen
        .as_ref()
        .map(|capabilities| capabilities.contains("control_d"));
    guest.extend((is_xen_host == Some(false)).then(|| "xen".into()));
    guest.extend(
        HYPERVISORS
            .iter()
            .find(|(file, start, _)| says(file, start))
            .map(|(.., name)| name.to_string()),
    );
    guest.dedup();
    let hosted = [
        (is_xen_host == Some(true), "xen"),
        (host.exists("/dev/kvm"), "kvm"),
        (host.exists("/sys/module/vboxdrv"), "virtualbox"),
    ];
    let hosted: Vec<&str> = hosted
        .into_iter()
        .filter(|(found, _)| *found)
        .map(|(_, name)| name)
        .collect();
    let (kind, role) = match (guest.first(), hosted.first()) {
        (Some(kind), _) => (kind.as_str(), "guest"),
        (None, Some(kind)) => (*kind, "host"),
        (None, None) => ("NA", "NA"),
    };
    map! {
        "virtualization_type" => kind, "virtualization_role" => role,
        "virtualization_tech_guest" => guest.clone(), "virtualization_tech_host" => hosted,
    }
}

/// The name that `virtualization_type` takes comes first.
fn containers(host: &Host) -> Vec<String> {
    let groups = text(host, "/proc/1/cgroup").unwrap_or_default();
    let environment = text(host, "/proc/1/environ").unwrap_or_default();
    let declared = environment
        .split('\0')
        .find_map(|variable| variable.strip_prefix("container="));
    let known = match declared {
        Some(name @ ("lxc" | "podman" | "docker")) => Some(name.to_owned()),
        _ if groups.contains("/docker") || host.exists("/.dockerenv") => Some("docker".into()),
        _ if groups.contains("/lxc/") => Some("lxc".into()),
        _ if groups.contains("containerd.service") => Some("containerd".into()),
        _ if host.exists("/proc/vz") && !host.exists("/proc/bc") => Some("openvz".into()),
        Some(_) => Some("container".into()),
        None => None,
    };
    let mut names: Vec<String> = known
        .into_iter()
        .chain(text(host, "/run/systemd/container"))
        .collect();
    if !names.is_empty() && !names.iter().any(|name| name == "container") {
        names.push("container".into());
    }
    names
}
