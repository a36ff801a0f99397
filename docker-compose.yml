# A server and two sample senders: `docker compose up`, then open the address that init prints.
# docs/compose.md covers the profiles `gpu` and `replicas`.
name: sidecode

x-unprivileged: &unprivileged
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-sidecode: &sidecode
  <<: *unprivileged
  build: &build {context: ., dockerfile: docker/Dockerfile}
  init: true

x-listening: &listening
  SIDECODE_GRPC: 0.0.0.0:50051
  SIDECODE_HTTP: 0.0.0.0:8000
  SIDECODE_DRAIN_SECONDS: 20

x-over-tls: &over-tls
  <<: *listening
  SIDECODE_TLS_CERT: /secrets/server.pem
  SIDECODE_TLS_KEY: /secrets/server.key

x-ready: &ready
  test: [CMD, curl, -fsS, --cacert, /secrets/ca.pem, "https://localhost:8000/readyz"]
  interval: 5s
  start_period: 5m  # On a CPU unlike the builder's, the kernels are compiled again.

x-server: &server
  <<: *sidecode
  command: [sidecode, serve]
  environment: *over-tls
  volumes: ["data:/data", "tls:/secrets:ro"]
  healthcheck: *ready
  stop_grace_period: 30s  # Longer than the drain.
  restart: unless-stopped
  depends_on: {init: &done {condition: service_completed_successfully}}

x-to-server: &to-server
  SIDECODE_SERVER: server:50051
  SIDECODE_ADMIN: https://server:8000
  SIDECODE_CA: /secrets/ca.pem

services:
  init:
    <<: *sidecode
    command: >-
      python /opt/docker/init.py access https://localhost:8000
      --host server --host gpu --host nginx
    network_mode: none
    volumes:
      - data:/data
      - tls:/volumes/tls
      - operator:/volumes/operator
      - feed:/volumes/feed
      - paper:/volumes/paper

  server:
    <<: *server
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:50051:50051"]

  sides: &sides
    <<: *sidecode
    command: python /opt/docker/samples.py sides
    environment: *to-server
    volumes: ["operator:/secrets:ro"]
    depends_on: {server: &healthy {condition: service_healthy}}

  feed: &feed
    <<: *sidecode
    command: python /opt/docker/samples.py feed 10
    environment: *to-server
    volumes: ["feed:/secrets:ro"]
    restart: on-failure
    depends_on: {sides: *done}

  paper:
    <<: *sidecode
    command: /opt/docker/paper.sh
    environment: *to-server
    volumes: ["paper:/secrets:ro", "operator:/operator:ro"]
    depends_on: {sides: *done}

  # A second server on the same data, so with the same arrays, tokens and dashboard.
  gpu:
    <<: *server
    profiles: [gpu]
    build: {<<: *build, args: {EXTRAS: "samples,cuda"}}
    environment: {<<: *over-tls, SIDECODE_DEVICE: cuda}
    ports: ["127.0.0.1:8001:8000", "127.0.0.1:50052:50051"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  passwords:
    <<: *sidecode
    profiles: [replicas]
    command: python /opt/docker/init.py passwords
    network_mode: none
    volumes:
      - postgres:/volumes/postgres
      - s3:/volumes/s3
      - replica:/volumes/replica
      - objects:/volumes/objects  # This gives the volume to the user that s3 runs as.

  postgres:
    <<: *unprivileged
    profiles: [replicas]
    image: postgres:17
    user: postgres
    environment: {POSTGRES_USER: sidecode, POSTGRES_PASSWORD_FILE: /secrets/password}
    volumes: ["catalogue:/var/lib/postgresql/data", "postgres:/secrets:ro"]
    networks: [backend]
    healthcheck: {<<: *ready, test: [CMD, pg_isready, --host, 127.0.0.1, --username, sidecode]}
    restart: unless-stopped
    depends_on: {passwords: *done}

  s3:
    <<: *unprivileged
    profiles: [replicas]
    image: chrislusf/seaweedfs:4.18
    user: "10001:10001"
    # Its other parts ask for no password, so they stay on loopback.
    entrypoint: >-
      weed server -dir=/objects -ip=127.0.0.1 -ip.bind=127.0.0.1
      -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=1024
      -s3 -s3.config=/secrets/s3.json -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    volumes: ["objects:/objects", "s3:/secrets:ro"]
    networks: [backend]
    healthcheck: {<<: *ready, test: [CMD, wget, -qO-, "http://127.0.0.1:8333/healthz"]}
    restart: unless-stopped
    depends_on: {passwords: *done}

  replicas-init:
    <<: *sidecode
    profiles: [replicas]
    # Not localhost: a browser keeps one login for all the ports of a host.
    command: python /opt/docker/init.py access https://127.0.0.1:8002
    environment: &database {SIDECODE_DATABASE: "postgresql://sidecode@postgres/sidecode"}
    volumes:
      - replica:/secrets:ro
      - tls:/volumes/tls:ro
      - replicas-operator:/volumes/operator
      - replicas-feed:/volumes/feed
    networks: [backend]
    depends_on: {init: *done, postgres: *healthy}

  replica-1: &replica
    <<: *server
    profiles: [replicas]
    environment:
      <<: [*listening, *database]
      SIDECODE_TLS_PROXY: "true"
      SIDECODE_BUCKET: s3://sidecode
      AWS_ENDPOINT: http://s3:8333
      AWS_ALLOW_HTTP: "true"
    volumes: ["replica:/secrets:ro"]
    networks: [backend]
    healthcheck: {<<: *ready, test: [CMD, curl, -fsS, "http://localhost:8000/readyz"]}
    depends_on: {replicas-init: *done, s3: *healthy}

  replica-2: *replica

  nginx:
    <<: *unprivileged
    profiles: [replicas]
    image: nginx:1.30
    user: "10001:10001"  # The owner of the key.
    entrypoint: [nginx, -e, stderr, -c, /nginx.conf, -g, "daemon off;"]
    volumes: ["./docker/nginx.conf:/nginx.conf:ro", "tls:/secrets:ro"]
    networks: [default, backend]
    ports: ["127.0.0.1:8002:8000", "127.0.0.1:50053:50051"]
    healthcheck: *ready
    stop_grace_period: 30s
    restart: unless-stopped
    depends_on:  # It looks up their addresses only as it starts.
      replica-1: {<<: *healthy, restart: true}
      replica-2: {<<: *healthy, restart: true}

  replicas-sides:
    <<: *sides
    profiles: [replicas]
    environment: &to-replicas
      <<: *to-server
      SIDECODE_SERVER: nginx:50051
      SIDECODE_ADMIN: https://nginx:8000
    volumes: ["replicas-operator:/secrets:ro"]
    depends_on: {nginx: *healthy}

  replicas-feed:
    <<: *feed
    profiles: [replicas]
    environment: *to-replicas
    volumes: ["replicas-feed:/secrets:ro"]
    depends_on: {replicas-sides: *done}

networks:
  backend: {internal: true}  # Traffic here has no TLS, so no sender is on it.

volumes:
  # What is stored.
  data:
  catalogue:
  objects:
  # Secrets, each named after who reads it.
  tls:
  operator:
  feed:
  paper:
  postgres:
  s3:
  replica:
  replicas-operator:
  replicas-feed:
