db_name: app
db_user: app
db_max_connections: 100
# db_password has no default: it comes from secrets/.
