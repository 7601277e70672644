- name: Look for the SSH server
  ansible.builtin.stat:
    path: /etc/ssh/sshd_config
    get_checksum: false
    get_mime: false
  register: baseline_sshd_config

- name: Harden the SSH server
  when: baseline_sshd_config.stat.exists
  block:
    # Clouds give root a key whose forced command only says to log in as someone else.
    - name: Look for an administrator who can log in with a key
      ansible.builtin.shell: |
        for user in root $(getent group {{ baseline_admin_groups | map('quote') | join(' ') }} | cut -d: -f4 | tr , ' '); do
          keys=$(getent passwd "$user" | cut -d: -f6)/.ssh/authorized_keys
          grep -sE '^[^#]*(ssh|ecdsa)-' "$keys" | grep -qv 'command=' && echo "$user"
        done
        true
      register: baseline_key_holders
      changed_when: false
      check_mode: false

    - name: Say why passwords stay allowed
      ansible.builtin.debug:
        msg: No administrator has an SSH key, so logging in with a password stays as it is.
      when: baseline_key_holders.stdout == ''

    - name: Make the folders that sshd needs to check its settings
      ansible.builtin.file:
        path: "{{ item }}"
        state: directory
      loop: [/etc/ssh/sshd_config.d, /run/sshd]
      changed_when: false

    # sshd takes the first value that it reads, hence the low number.
    - name: Write the SSH server's settings
      ansible.builtin.copy:
        dest: /etc/ssh/sshd_config.d/00-baseline.conf
        content: |
          {% for name, value in (baseline_sshd_options | combine(with_keys)).items() %}
          {{ name }} {{ value }}
          {% endfor %}
        mode: "0600"
        validate: /usr/sbin/sshd -t -f %s
      vars:
        with_keys: "{{ baseline_sshd_key_options if baseline_key_holders.stdout != '' else {} }}"
      notify: Reload sshd

    - name: Have the SSH server read them
      ansible.builtin.lineinfile:
        path: /etc/ssh/sshd_config
        line: Include /etc/ssh/sshd_config.d/*.conf
        insertbefore: BOF
        validate: /usr/sbin/sshd -t -f %s
      notify: Reload sshd
