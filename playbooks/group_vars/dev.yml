common_packages_extra: [strace]
web_server_name: dev.example.com
db_max_connections: 20
baseline_logging_max_size: 200M
