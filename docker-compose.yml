# Five independent Redis masters on 127.0.0.1:6381 to 6385.
#
#   REDIS_IMAGE        another image, such as valkey/valkey:8
#   REDIS_PORT_PREFIX  the ports without their last digit (638)

x-node: &node
  image: ${REDIS_IMAGE:-redis:8}
  # Every other policy evicts locks. The restart guard stands in for persistence.
  command: [redis-server, --maxmemory-policy, noeviction, --save, "", --protected-mode, "no"]
  volumes: ["./deploy:/deploy:ro"]
  healthcheck:
    # Healthy means that the node can vote, which is 10 s after the first check.
    test: [CMD, redis-cli, -e, --eval, /deploy/can-vote.lua]
    interval: 2s
    timeout: 2s
    start_period: 15s

services:
  redis1:
    <<: *node
    ports: ["127.0.0.1:${REDIS_PORT_PREFIX:-638}1:6379"]
  redis2:
    <<: *node
    ports: ["127.0.0.1:${REDIS_PORT_PREFIX:-638}2:6379"]
  redis3:
    <<: *node
    ports: ["127.0.0.1:${REDIS_PORT_PREFIX:-638}3:6379"]
  redis4:
    <<: *node
    ports: ["127.0.0.1:${REDIS_PORT_PREFIX:-638}4:6379"]
  redis5:
    <<: *node
    ports: ["127.0.0.1:${REDIS_PORT_PREFIX:-638}5:6379"]
