- hosts: all
  become: true
  roles: [nginx, redis, postgresql]
