# Each control has a switch here, and a tag of the same name.

# Keys cannot be guessed or phished as passwords can.
baseline_sshd: true
baseline_sshd_options:
  PermitEmptyPasswords: "no"
  HostbasedAuthentication: "no"
  PermitUserEnvironment: "no"
  X11Forwarding: "no"
  LoginGraceTime: 60
  ClientAliveInterval: 300
  LogLevel: VERBOSE
# These apply only while an administrator has a key to log in with.
baseline_sshd_key_options:
  PasswordAuthentication: "no"
  KbdInteractiveAuthentication: "no"
  PermitRootLogin: prohibit-password
baseline_admin_groups: [admins, sudo, wheel]

# The kernel's defaults trust the local network, and show attackers its addresses.
baseline_sysctl: true
baseline_sysctl_values:
  fs.protected_hardlinks: 1
  fs.protected_symlinks: 1
  fs.suid_dumpable: 0
  kernel.dmesg_restrict: 1
  kernel.kptr_restrict: 2
  kernel.randomize_va_space: 2
  net.ipv4.conf.all.accept_redirects: 0
  net.ipv4.conf.all.accept_source_route: 0
  net.ipv4.conf.all.send_redirects: 0
  net.ipv4.conf.default.accept_redirects: 0
  net.ipv4.conf.default.accept_source_route: 0
  net.ipv4.conf.default.send_redirects: 0
  net.ipv4.icmp_echo_ignore_broadcasts: 1
  net.ipv4.tcp_syncookies: 1
  net.ipv6.conf.all.accept_redirects: 0
  net.ipv6.conf.default.accept_redirects: 0

# One user's files and crashed programs should not be another's reading.
baseline_accounts: true

# A log of each use of sudo, and a terminal that the command cannot type into afterwards.
baseline_sudo: true

# Whoever can read these learns hashes or what runs as root; whoever can write them is root.
baseline_permissions: true
baseline_permissions_modes:
  /etc/passwd: go-w
  /etc/group: go-w
  /etc/shadow: g-wx,o=
  /etc/shadow-: g-wx,o=
  /etc/gshadow: g-wx,o=
  /etc/gshadow-: g-wx,o=
  /etc/crontab: go=
  /etc/cron.d: go=
  /etc/cron.hourly: go=
  /etc/cron.daily: go=
  /etc/cron.weekly: go=
  /etc/cron.monthly: go=
  /etc/ssh/sshd_config: go=

# Code that servers never use, but any user can have loaded. Clouds and snaps need udf, vfat and squashfs.
baseline_modules: true
baseline_modules_barred: [cramfs, freevxfs, hfs, hfsplus, jffs2, dccp, rds, tipc]

# Most break-ins use a hole that already has a fix. Nothing reboots by itself.
baseline_updates: true

# Logs that end with a reboot cannot explain it, and logs without a limit fill the disk.
baseline_logging: true
baseline_logging_max_size: 1G
