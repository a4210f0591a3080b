version: 1
services:
  db:
    path: db
    inputs: [go.mod]
    protected: true
    listen: 127.0.0.1:8082
    strategy: replace
    process: {build: [go, build, -o, db, .], run: [./db]}
    data: [tables]
    secrets: [DB_PASSWORD]
    health: &quick {interval: 500ms, timeout: 30s, passes: 2, probation: 1m}
  web:
    path: web
    inputs: [go.mod, libs/shared]
    after: [db]
    listen: 127.0.0.1:8081
    process: {build: [go, build, -o, web, .], run: [./web]}
    migrate: [./web, migrate]
    shared_data: {uploads: photos}
    env: {DB: "127.0.0.1:8082"}
    secrets: [DB_PASSWORD]
    health: {<<: *quick, path: /}
  worker:
    path: worker
    inputs: [go.mod, libs/shared]
    after: [web]
    process: {build: [go, build, -o, worker, .], run: [./worker]}
    shared_data: {incoming: photos}
    env: {DB: "127.0.0.1:8082"}
    secrets: [DB_PASSWORD]
    health: *quick
