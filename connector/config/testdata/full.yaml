# Every key, none at its default.
kafka:
  brokers: [localhost:9092, "[::1]:9093"]
  group: shop-replica
  topics:
    - shop.public.*
    - "!*_tmp"
  start_from: Group:Old
  session_timeout: 10s
target:
  url: postgres://app@localhost/replica
  password: 0123
  table: copy.{table}
  create: false
  state_schema: état
  connections: 2
tables:
  - topic: shop.public.orders
    name: sales.orders
memory: 1GB
flush:
  interval: 1.5s
spill:
  directory: /var/tmp/tailrace
  threshold: -1
  limit: 512Mi
http:
  listen: 127.0.0.1:0
log:
  format: JSON
  level: warn
