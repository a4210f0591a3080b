version: "2"

run:
  build-tags: [commonbackends]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting

  exclusions:
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)'
      # The rule is for the code that reads a machine's own files on Windows.
      - linters: [forbidigo]
        path-except: ^(cmd|descriptors|fleet|mailbox)/
      - linters: [forbidigo]
        path: _test\.go$|^fleet/internal/sim/
      - linters: [forbidigo]
        source: terminalDevice

  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    forbidigo:
      forbid:
        - pattern: ^os\.(ReadFile|Open|OpenFile|Rename)$
          msg: use statefile's, which waits for a file that Windows reports as in use
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments

    # Which folder may import which. Packages match by prefix, so a folder is named twice:
    # "x$" is the package itself and "x/" those under it. Files are matched from the root,
    # or a rule for internal would also catch fleet/internal. cmd may import every folder.
    depguard:
      rules:
        fleet:
          list-mode: lax
          files: ["${config-path}/fleet/**"]
          deny:
            - pkg: github.com/fleetpost/fleetpost/
              desc: fleet imports neither cmd nor scripts
          allow:
            - github.com/fleetpost/fleetpost/fleet$
            - github.com/fleetpost/fleetpost/fleet/
            - github.com/fleetpost/fleetpost/mailbox$
            - github.com/fleetpost/fleetpost/mailbox/
            - github.com/fleetpost/fleetpost/descriptors$
            - github.com/fleetpost/fleetpost/descriptors/
            - github.com/fleetpost/fleetpost/watcher$
            - github.com/fleetpost/fleetpost/watcher/
            - github.com/fleetpost/fleetpost/selfdev$
            - github.com/fleetpost/fleetpost/selfdev/
            - github.com/fleetpost/fleetpost/internal/
        # Inside fleet/internal. Go forbids import cycles, so these rules need only name the other wrong ways.
        # Tests may open a whole machine.
        fleet-layout:
          list-mode: lax
          files: ["${config-path}/fleet/internal/layout/*", "!$test"]
          deny:
            - {pkg: github.com/fleetpost/fleetpost/, desc: "layout knows nothing of anything else"}
        fleet-doctor:
          list-mode: lax
          files: ["${config-path}/fleet/internal/doctor/*", "${config-path}/fleet/internal/paging/*", "!$test"]
          deny:
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/, desc: "doctor and paging know no other part"}
        fleet-peers:
          list-mode: lax
          files: ["${config-path}/fleet/internal/peers/*", "${config-path}/fleet/internal/serial/*", "${config-path}/fleet/internal/local/*", "${config-path}/fleet/internal/timer/*", "${config-path}/fleet/internal/agents/*", "!$test"]
          deny:
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/mail, desc: "peers and the packages below it know nothing of mail or jobs"}
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/jobs, desc: "peers and the packages below it know nothing of mail or jobs"}
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/publish, desc: "peers and the packages below it know nothing of mail or jobs"}
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/alerts, desc: "peers and the packages below it know nothing of mail or jobs"}
        fleet-roster:
          list-mode: lax
          files: ["${config-path}/fleet/internal/peers/roster/*", "!$test"]
          deny:
            - {pkg: github.com/fleetpost/fleetpost/fleet/, desc: "the roster's rules know no other part"}
        fleet-mail:
          list-mode: lax
          files: ["${config-path}/fleet/internal/mail/*", "${config-path}/fleet/internal/membership/*", "${config-path}/fleet/internal/publish/*", "${config-path}/fleet/internal/alerts/**", "!$test"]
          deny:
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/jobs, desc: "mail, membership, publish and alerts know nothing of jobs"}
        fleet-alerts:
          list-mode: lax
          files: ["${config-path}/fleet/internal/alerts/**", "!$test"]
          deny:
            - {pkg: github.com/fleetpost/fleetpost/mailbox/remote, desc: "alerts knows nothing of the remote"}
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/publish, desc: "alerts knows nothing of the remote"}
        fleet-jobs:
          list-mode: lax
          files: ["${config-path}/fleet/internal/jobs/**", "!$test"]
          deny:
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/jobs/action, desc: "only the list in package fleet names a kind of job"}
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/jobs/deploy, desc: "only the list in package fleet names a kind of job"}
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/jobs/selfdev, desc: "only the list in package fleet names a kind of job"}
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/publish, desc: "jobs reach these through package fleet"}
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/alerts, desc: "jobs reach these through package fleet"}
        fleet-overview:
          list-mode: lax
          files: ["${config-path}/fleet/internal/**", "!$test"]
          deny:
            - {pkg: github.com/fleetpost/fleetpost/fleet/internal/overview, desc: "only package fleet knows the overview"}
        fleet-watcher:
          list-mode: lax
          files: ["${config-path}/fleet/internal/**", "!${config-path}/fleet/internal/jobs/deploy/*", "!$test"]
          deny:
            - {pkg: github.com/fleetpost/fleetpost/watcher, desc: "only jobs/deploy knows the watcher"}
        fleet-selfdev:
          list-mode: lax
          files: ["${config-path}/fleet/internal/**", "!${config-path}/fleet/internal/jobs/selfdev/*", "!$test"]
          deny:
            - {pkg: github.com/fleetpost/fleetpost/selfdev, desc: "only jobs/selfdev knows self-dev"}
        mailbox:
          list-mode: lax
          files: ["${config-path}/mailbox/**"]
          deny:
            - pkg: github.com/fleetpost/fleetpost/
              desc: mailbox imports only internal
          allow:
            - github.com/fleetpost/fleetpost/mailbox$
            - github.com/fleetpost/fleetpost/mailbox/
            - github.com/fleetpost/fleetpost/internal/
        descriptors:
          list-mode: lax
          files: ["${config-path}/descriptors/**"]
          deny:
            - pkg: github.com/fleetpost/fleetpost/
              desc: descriptors imports only internal
          allow:
            - github.com/fleetpost/fleetpost/descriptors$
            - github.com/fleetpost/fleetpost/descriptors/
            - github.com/fleetpost/fleetpost/internal/
        watcher:
          list-mode: lax
          files: ["${config-path}/watcher/**"]
          deny:
            - pkg: github.com/fleetpost/fleetpost/
              desc: watcher imports only descriptors and internal
          allow:
            - github.com/fleetpost/fleetpost/watcher$
            - github.com/fleetpost/fleetpost/watcher/
            - github.com/fleetpost/fleetpost/descriptors$
            - github.com/fleetpost/fleetpost/descriptors/
            - github.com/fleetpost/fleetpost/internal/
        selfdev:
          list-mode: lax
          files: ["${config-path}/selfdev/**"]
          deny:
            - pkg: github.com/fleetpost/fleetpost/
              desc: selfdev imports only descriptors and internal
          allow:
            - github.com/fleetpost/fleetpost/selfdev$
            - github.com/fleetpost/fleetpost/selfdev/
            - github.com/fleetpost/fleetpost/descriptors$
            - github.com/fleetpost/fleetpost/descriptors/
            - github.com/fleetpost/fleetpost/internal/
        internal:
          list-mode: lax
          files: ["${config-path}/internal/**"]
          deny:
            - pkg: github.com/fleetpost/fleetpost/
              desc: internal imports nothing above it
          allow:
            - github.com/fleetpost/fleetpost/internal/
        rclone:
          list-mode: lax
          files:
            - $all
            - "!${config-path}/mailbox/**"
            - "!${config-path}/internal/testkit/loopback/**"
            - "!${config-path}/fleet/internal/sim/**"
            - "!${config-path}/fleet/internal/rolloutbench/**"
            - "!${config-path}/cmd/internal/backends/*"
          deny:
            - pkg: github.com/rclone/
              desc: remotes are reached through mailbox
        every-backend:
          list-mode: lax
          files: [$all, "!${config-path}/cmd/internal/backends/all.go"]
          deny:
            - pkg: github.com/rclone/rclone/backend/all$
              desc: it takes minutes to compile, so only package backends imports it
        test-rig:
          list-mode: lax
          files: ["!$test", "!${config-path}/scripts/**", "!${config-path}/internal/testkit/**"]
          deny:
            - pkg: github.com/fleetpost/fleetpost/internal/testkit
              desc: it is for tests and scripts

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
