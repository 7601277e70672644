# defaults/main.yml gives each control's reason. None touches the firewall, mounts, PAM or who may use cron,
# so none can stop the next pull.

- name: Apply the sshd control
  ansible.builtin.import_tasks: sshd.yml
  when: baseline_sshd | bool
  tags: [baseline, baseline_sshd]

- name: Apply the sysctl control
  ansible.builtin.import_tasks: sysctl.yml
  when: baseline_sysctl | bool
  tags: [baseline, baseline_sysctl]

- name: Apply the accounts control
  ansible.builtin.import_tasks: accounts.yml
  when: baseline_accounts | bool
  tags: [baseline, baseline_accounts]

- name: Apply the sudo control
  ansible.builtin.import_tasks: sudo.yml
  when: baseline_sudo | bool
  tags: [baseline, baseline_sudo]

- name: Apply the permissions control
  ansible.builtin.import_tasks: permissions.yml
  when: baseline_permissions | bool
  tags: [baseline, baseline_permissions]

- name: Apply the modules control
  ansible.builtin.import_tasks: modules.yml
  when: baseline_modules | bool
  tags: [baseline, baseline_modules]

- name: Apply the updates control
  ansible.builtin.import_tasks: updates.yml
  when: baseline_updates | bool
  tags: [baseline, baseline_updates]

- name: Apply the logging control
  ansible.builtin.import_tasks: logging.yml
  when: baseline_logging | bool
  tags: [baseline, baseline_logging]
