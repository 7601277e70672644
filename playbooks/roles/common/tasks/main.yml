- name: Refresh the lists of packages once a day
  ansible.builtin.apt:
    cache_valid_time: 86400
  when: ansible_facts.pkg_mgr == 'apt'
  changed_when: false
  # A mirror that is down is no reason to leave the rest undone.
  failed_when: false

- name: Install the common packages
  ansible.builtin.package:
    name: "{{ common_packages + common_packages_extra }}"
    state: present

- name: Make a group for administrators
  ansible.builtin.group:
    name: admins

- name: Manage the administrators' accounts
  ansible.builtin.user:
    name: "{{ item.name }}"
    state: "{{ item.state | default('present') }}"
    groups: admins
    append: true
    shell: /bin/bash
  loop: "{{ common_admins }}"
  loop_control: { label: "{{ item.name }}" }

- name: Manage the administrators' keys
  ansible.posix.authorized_key:
    user: "{{ item.name }}"
    key: "{{ item['keys'] | join('\n') }}"
    exclusive: true
  loop: "{{ common_admins }}"
  loop_control: { label: "{{ item.name }}" }
  when: item.state | default('present') == 'present'

- name: Let administrators use sudo
  ansible.builtin.copy:
    dest: /etc/sudoers.d/admins
    content: "%admins ALL=(ALL) NOPASSWD: ALL\n"
    mode: "0440"
    validate: visudo -cf %s

- name: Tell whoever logs in how the node is managed
  ansible.builtin.copy:
    dest: /etc/motd
    content: |
      This {{ node_type | default('untyped') }} node of {{ env | default('no environment') }} is managed from git.
      The next run undoes changes made by hand; `haler pause` holds it back.
    mode: "0644"
