- name: Make a private folder for trials
  ansible.builtin.file:
    path: /var/cache/haler
    state: directory
    mode: "0700"
  when: haler_release | length + haler_settings | length + haler_signers | length > 0

- name: Upgrade haler
  ansible.builtin.import_tasks: upgrade.yml
  when: ansible_facts.architecture in haler_release

- name: Trust new signers, if they have signed what the node pulls
  ansible.builtin.copy:
    dest: "{{ haler_signers_path }}"
    content: "{{ haler_signers | join('\n') }}\n"
    mode: "0644"
    validate: "{{ haler_path | quote }} {{ haler_trial }} --config {{ haler_config | quote }} --allowed-signers %s"
  when: haler_signers | length > 0

- name: Take new settings, if the node can pull with them
  ansible.builtin.copy:
    dest: "{{ haler_config }}"
    content: "{{ identity | combine(haler_settings, signers) | to_nice_yaml }}"
    mode: "0600"
    validate: "{{ haler_path | quote }} {{ haler_trial }} --config %s"
  vars:
    identity: { node_type: "{{ node_type | default(none) }}", env: "{{ env | default(none) }}" }
    signers: "{{ {'allowed_signers': haler_signers_path} if haler_signers | length > 0 else {} }}"
  when: haler_settings | length > 0
  notify: Set haler's schedule
