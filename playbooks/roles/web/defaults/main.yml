web_port: 80
web_server_name: localhost
web_root: /srv/www
# web_api_token has no default: it comes from secrets/.
