# Prefect and a Dask cluster on one host. Only Prefect is published: on loopback, behind a password.
#
#   deploy/certificates.sh deploy/tls      (the files must be readable by user 1000)
#   PREFECT_AUTH=user:password MODELS=/srv/models INDEXES=/srv/indexes docker compose --file deploy/compose.yaml up
name: distsub

x-node: &node
  image: distsub
  pull_policy: never
  init: true
  restart: unless-stopped
  volumes:
    - ./tls:/tls:ro
    - ${MODELS:?the folder of models}:/models:ro
    - ${INDEXES:?the folder for indexes}:/indexes
  environment:
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: ${PREFECT_AUTH:?user:password for Prefect}
    DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE: "False"
    DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
    DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/ca.pem
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/dask.pem
    DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /tls/dask.key
    DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/dask.pem
    DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /tls/dask.key
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /tls/dask.pem
    DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /tls/dask.key

services:
  prefect:
    image: distsub
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_AUTH:?user:password for Prefect}
      # In memory, a restart would lose the leases of concurrency limits, and their slots would stay taken.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_UI_API_URL: http://127.0.0.1:4200/api
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/distsub/.prefect"]

  runner:
    <<: *node
    command: prefect worker start --pool distsub --type process
    depends_on: [prefect]

  scheduler:
    <<: *node
    command: dask scheduler --protocol tls --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [prefect]

  worker:
    <<: *node
    # -1 is a process for each core; auto would choose the threads too.
    command: dask worker tls://scheduler:8786 --nworkers -1 --nthreads 1 --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]

volumes:
  prefect:
