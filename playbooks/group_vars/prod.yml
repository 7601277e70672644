web_server_name: www.example.com
db_max_connections: 200
