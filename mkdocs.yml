site_name: drover
site_description: A Python SDK for running tool-using LLM agents.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.tabs, navigation.footer]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

extra_css: [manual.css]

nav:
  - Start:
      - A first agent: index.md
      - The command line: cli.md
      - The inspector: inspector.md
      - Examples: examples.md
      - Coming from another SDK: migrating.md
  - Guides:
      - Runs: runs.md
      - Tools: tools.md
      - Typed input and output: types.md
      - Models: models.md
      - Settings, fallback and cost: settings.md
      - Storage: storage.md
      - Approvals: approvals.md
      - Recovery: recovery.md
      - Services and layers: services.md
      - State: state.md
      - Subagents: subagents.md
      - Sandboxes, files and shell: sandbox.md
      - Skills: skills.md
      - MCP: mcp.md
      - Code Mode: codemode.md
      - Plugins: plugins.md
      - Compaction: compaction.md
      - Testing: testing.md
  - Deployment:
      - Deployment classes: classes.md
      - Host and client: host.md
      - Running a host: deployment.md
      - Cloudflare: cloudflare.md
      - Code Mode in Dynamic Workers: codemode-workers.md
      - Backup and restore:
          - SQLite: runbook-sqlite.md
          - PostgreSQL: runbook-postgres.md
          - workerd: runbook-cloudflare.md
  - Reference:
      - API: reference.md
      - Limits: limits.md
      - Speed: speed.md
      - Stored format: format.md
      - Versions and stability: versions.md
  - Project:
      - Architecture: architecture.md
      - Contributing: contributing.md
      - Changelog: changelog.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets:
      check_paths: true
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [scripts/frozen_in_docs.py]
            filters: ["!^_", "!^derived$"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            preload_modules: [drover_effect]
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
