nginx_vhosts:
  - {listen: "8080", server_name: shop.example.test, root: /srv/shop}
redis_requirepass: Planted-for-redis
postgresql_databases: [{name: shop}]
postgresql_users: [{name: shop, password: Planted-for-postgresql}]
