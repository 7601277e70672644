nginx_vhosts:
  - listen: "8080"
    server_name: shop.example.test
    root: /srv/shop
    extra_parameters: 'proxy_set_header X-Api-Key "{{ shop_api_key }}";'
shop_api_key: Planted-for-nginx
redis_requirepass: Planted-for-redis
postgresql_global_config_options:
  - {option: log_directory, value: log}
  - {option: primary_conninfo, value: "host=db1 user=replica password=Planted-for-postgresql"}
