- name: Set haler's schedule
  ansible.builtin.command:
    argv: ["{{ haler_path }}", install, --config, "{{ haler_config }}"]
  changed_when: true
