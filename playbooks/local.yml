# What `haler pull` applies when it is given no playbook.

# First, so that a fault in a later role can never keep a fix of haler itself from arriving.
- name: Keep haler up to date
  hosts: all
  roles: [haler]

- name: Set up every node
  hosts: all
  roles: [common, baseline]

- name: Set up web nodes
  hosts: web
  roles: [web]

- name: Set up database nodes
  hosts: db
  roles: [db]
