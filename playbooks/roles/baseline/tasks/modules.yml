- name: Make the folder for modprobe's settings
  ansible.builtin.file:
    path: /etc/modprobe.d
    state: directory

- name: Bar the unused kernel modules from loading
  ansible.builtin.copy:
    dest: /etc/modprobe.d/baseline.conf
    content: |
      {% for name in baseline_modules_barred %}
      install {{ name }} /bin/false
      blacklist {{ name }}
      {% endfor %}
    mode: "0644"
