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

- name: Change the settings
  when: haler_settings | length + haler_signers | length > 0
  block:
    - name: Look for the config
      ansible.builtin.stat:
        path: "{{ haler_config }}"
        get_checksum: false
        get_mime: false
      register: haler_config_file

    - name: Read it
      ansible.builtin.slurp:
        src: "{{ haler_config }}"
      register: haler_config_now
      when: haler_config_file.stat.exists
      no_log: true

    - name: Take new settings, if the node can pull with them
      ansible.builtin.copy:
        dest: "{{ haler_config }}"
        content: "{{ merged | dict2items | rejectattr('value', 'none') | items2dict | to_nice_yaml }}"
        mode: "0600"
        validate: "{{ haler_path | quote }} {{ haler_trial }} --config %s"
      vars:
        present: "{{ haler_config_now.content | default('') | b64decode | from_yaml | default({}, true) }}"
        identity: { node_type: "{{ node_type | default(none) }}", env: "{{ env | default(none) }}" }
        signers: "{{ {'allowed_signers': haler_signers_path} if haler_signers | length > 0 else {} }}"
        merged: "{{ identity | combine(present, haler_settings, signers) }}"
      notify: Set haler's schedule
