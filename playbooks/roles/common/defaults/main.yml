common_packages: [ca-certificates, logrotate, sudo]
common_packages_extra: []

# Each has a `name` and a list of SSH `keys`, and may use sudo without a password.
# To take one away, keep the entry and set `state: absent`.
common_admins: []
