- name: Keep new home folders private
  ansible.builtin.lineinfile:
    path: /etc/login.defs
    regexp: ^#?HOME_MODE\s
    line: HOME_MODE 0700

- name: Make the folder for limits
  ansible.builtin.file:
    path: /etc/security/limits.d
    state: directory

- name: Turn off core dumps
  ansible.builtin.copy:
    dest: /etc/security/limits.d/90-baseline.conf
    content: "* hard core 0\n"
    mode: "0644"

- name: Read the accounts
  ansible.builtin.getent:
    database: passwd
    service: files

# Taking such an account away could take an administrator's way in, so this only reports.
- name: Report other accounts with root's number
  ansible.builtin.debug:
    msg: "These accounts are root under another name: {{ twins | join(', ') }}"
  vars:
    twins: "{{ ansible_facts.getent_passwd | dict2items | selectattr('value.1', '==', '0') | map(attribute='key') | reject('==', 'root') | list }}"
  when: twins | length > 0
