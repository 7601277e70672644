# Environment, then host pattern, then the files that those nodes get. A later file wins.
dev:
  web: [web-dev]
  db: [db-dev]
prod:
  web: [web-prod]
  db: [db-prod]
