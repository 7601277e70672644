- name: Apply the database's settings
  ansible.builtin.command:
    cmd: psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --file settings.sql
    chdir: ~postgres
  become: true
  become_user: postgres
  changed_when: true
  notify: Restart PostgreSQL

- name: Restart PostgreSQL
  ansible.builtin.service:
    name: postgresql
    state: restarted
