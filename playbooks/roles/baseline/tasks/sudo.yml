- name: Install sudo
  ansible.builtin.package:
    name: sudo
    state: present

- name: Have sudo log, and use a terminal of its own
  ansible.builtin.copy:
    dest: /etc/sudoers.d/00-baseline
    content: |
      Defaults use_pty
      Defaults log_allowed, log_denied
      Defaults timestamp_timeout=5
    mode: "0440"
    validate: visudo -cf %s
