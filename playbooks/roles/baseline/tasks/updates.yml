- name: Update the Debian family
  when: ansible_facts.os_family == 'Debian'
  block:
    - name: Install unattended-upgrades
      ansible.builtin.apt:
        name: unattended-upgrades

    - name: Have it run each day
      ansible.builtin.copy:
        dest: /etc/apt/apt.conf.d/52baseline
        content: |
          APT::Periodic::Update-Package-Lists "1";
          APT::Periodic::Unattended-Upgrade "1";
          Unattended-Upgrade::Automatic-Reboot "false";
        mode: "0644"
        validate: apt-config --config-file %s dump

- name: Update the Red Hat family
  when: ansible_facts.os_family == 'RedHat'
  vars:
    is_fifth: "{{ ansible_facts.pkg_mgr == 'dnf5' }}"
  block:
    - name: Install dnf-automatic
      ansible.builtin.dnf:
        name: "{{ 'dnf5-plugin-automatic' if is_fifth else 'dnf-automatic' }}"

    - name: Have it apply security updates
      community.general.ini_file:
        path: /etc/dnf/automatic.conf
        section: commands
        option: "{{ item.key }}"
        value: "{{ item.value }}"
        mode: "0644"
      loop: "{{ {'upgrade_type': 'security', 'apply_updates': 'yes'} | dict2items }}"

    - name: Have it run each day
      ansible.builtin.systemd_service:
        name: "{{ 'dnf5' if is_fifth else 'dnf' }}-automatic.timer"
        state: started
        enabled: true
