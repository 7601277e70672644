- name: Keep the journal
  when: ansible_facts.service_mgr == 'systemd'
  block:
    - name: Make the folder for the journal's settings
      ansible.builtin.file:
        path: /etc/systemd/journald.conf.d
        state: directory
        mode: "0755"

    - name: Keep the journal on disk, up to a limit
      ansible.builtin.copy:
        dest: /etc/systemd/journald.conf.d/baseline.conf
        content: |
          [Journal]
          Storage=persistent
          SystemMaxUse={{ baseline_logging_max_size }}
        mode: "0644"
      notify: Restart the journal
