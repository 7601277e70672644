- name: Look for the files to protect
  ansible.builtin.stat:
    path: "{{ item }}"
    get_checksum: false
    get_mime: false
  loop: "{{ baseline_permissions_modes | list }}"
  register: baseline_protected

# The modes only take rights away, so a stricter distribution stays as it is.
- name: Take away the rights that nobody needs
  ansible.builtin.file:
    path: "{{ item }}"
    owner: root
    mode: "{{ baseline_permissions_modes[item] }}"
  loop: "{{ baseline_protected.results | selectattr('stat.exists') | map(attribute='item') | list }}"
