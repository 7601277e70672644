- name: Write the kernel's settings
  ansible.builtin.copy:
    dest: /etc/sysctl.d/90-baseline.conf
    content: |
      # A leading - passes over a setting that this kernel or container does not have.
      {% for name, value in baseline_sysctl_values.items() %}
      -{{ name }} = {{ value }}
      {% endfor %}
    mode: "0644"
  notify: Load the kernel's settings
