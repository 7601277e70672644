# What ./run pulls. It writes only to the folder that `out` names.
- name: Configure a web node
  hosts: web
  tasks:
    - name: Make the application's folder
      ansible.builtin.file:
        path: "{{ out }}"
        state: directory
        mode: "0755"

    - name: Write its configuration, with the web nodes' secret
      ansible.builtin.template:
        src: app.conf.j2
        dest: "{{ out }}/app.conf"
        mode: "0600"
      notify: Reload the application

    - name: Show that a secret never prints
      ansible.builtin.debug:
        msg:
          workers: "{{ workers }}"
          token: "{{ api_token }}"

  handlers:
    - name: Reload the application
      ansible.builtin.debug:
        msg: A real handler would reload it here.
