# Sessions that are open stay open, and a server that was stopped stays stopped.
- name: Reload sshd
  ansible.builtin.command:
    cmd: systemctl try-reload-or-restart {{ 'ssh' if ansible_facts.os_family == 'Debian' else 'sshd' }}.service
  changed_when: true
  when: ansible_facts.service_mgr == 'systemd'

- name: Load the kernel's settings
  ansible.builtin.command:
    cmd: /usr/lib/systemd/systemd-sysctl /etc/sysctl.d/90-baseline.conf
  changed_when: true
  when: ansible_facts.service_mgr == 'systemd'

- name: Restart the journal
  ansible.builtin.systemd_service:
    name: systemd-journald
    state: restarted
