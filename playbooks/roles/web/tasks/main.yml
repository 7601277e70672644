- name: Install nginx
  ansible.builtin.package:
    name: nginx
    state: present

- name: Make the site's folder
  ansible.builtin.file:
    path: "{{ web_root }}"
    state: directory
    mode: "0755"
    setype: httpd_sys_content_t

- name: Write the front page
  ansible.builtin.copy:
    dest: "{{ web_root }}/index.html"
    content: "<!doctype html><title>{{ web_server_name | escape }}</title><p>It works.\n"
    mode: "0644"

- name: Give the application its token
  ansible.builtin.copy:
    dest: /etc/web.env
    content: "API_TOKEN={{ web_api_token | quote }}\n"
    mode: "0600"

- name: Configure the site
  ansible.builtin.template:
    src: site.conf.j2
    dest: /etc/nginx/conf.d/site.conf
    mode: "0644"
  notify: Reload nginx

- name: Run nginx
  ansible.builtin.service:
    name: nginx
    state: started
    enabled: true

- name: Have nginx load the site before it is checked
  ansible.builtin.meta: flush_handlers

# With `haler pull --atomic`, a failure here undoes the run.
- name: Check that the site answers
  ansible.builtin.uri:
    url: "http://127.0.0.1:{{ web_port }}/health"
    headers: { Host: "{{ web_server_name }}" }
    use_proxy: false
  register: web_health
  until: web_health is succeeded
  retries: 5
  delay: 1
