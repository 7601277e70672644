- name: Install PostgreSQL
  ansible.builtin.package:
    name: "{{ db_packages[ansible_facts.distribution] | default(db_packages[ansible_facts.os_family]) }}"
    state: present
  vars:
    db_packages: { Debian: postgresql, RedHat: postgresql-server, Amazon: postgresql15-server }

- name: Make the cluster
  ansible.builtin.command:
    cmd: postgresql-setup --initdb
    creates: /var/lib/pgsql/data/PG_VERSION
  when: ansible_facts.os_family == 'RedHat'

- name: Run PostgreSQL
  ansible.builtin.service:
    name: postgresql
    state: started
    enabled: true

# The file changes when a setting or the password does, and only then is it run.
- name: Write down what the database should be
  ansible.builtin.template:
    src: settings.sql.j2
    dest: ~postgres/settings.sql
    owner: postgres
    mode: "0600"
  notify: Apply the database's settings
