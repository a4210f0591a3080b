# A web service, its worker and their database.
version: 1
protected_paths: ["deploy/**", /LICENSE, "*.tf"]
services:
  web:
    path: ./services/web/
    machines: [edge, Staging]
    listen: 127.0.0.1:8081
    process: {build: [go, build, -o, web, .], run: [./web]}
    strategy: blue-green
    standby: true
    after: [db]
    data: [uploads]
    env: {GREETING: grüß dich, VERSION: 1.10, ZIP: 007, EMPTY: }
    secrets: [API_KEY]
    health: {path: /health, host: app.example.com, interval: 2s, timeout: 1s, passes: 2, start_within: 90s, probation: 0s}
    overrides:
      staging: {listen: 127.0.0.1:9081, env: {GREETING: test}}
  worker:
    container: {dockerfile: build/Dockerfile}
    after: [db, web]
    health:
      command: [/worker, --check]
    inputs: [./libs/shared/, go.mod]
    migrate: [/worker, migrate]
    migrate_timeout: 2h
    shared_data: {/in: media}
    renamed_shared_data: {files: media}
    dropped_shared_data: [spool]
  db:
    protected: true
    machines: [edge]
    listen: 127.0.0.1:5432
    container: {image: "postgres:17", port: 5432}
    strategy: replace
    data: [/var/lib/postgresql/data]
    health: {tcp: true}
    renamed_data: {/pgdata: /var/lib/postgresql/data}
    dropped_data: [/dumps]
