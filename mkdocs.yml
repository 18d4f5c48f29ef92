site_name: drover
site_description: A Python SDK for running tool-using LLM agents.

theme:
  name: material
  font: false
  features: [content.code.copy]

nav:
  - Start: index.md
  - Runs: runs.md
  - Tools: tools.md
  - Storage: storage.md
  - Approvals: approvals.md
  - Recovery: recovery.md
  - Host and client: host.md
  - State: state.md
  - Deployment: deployment.md
  - Cloudflare: cloudflare.md
  - Code Mode in Dynamic Workers: codemode-workers.md
  - Typed input and output: types.md
  - Services and layers: services.md
  - Models: models.md
  - Settings, fallback and cost: settings.md
  - Subagents: subagents.md
  - Code Mode: codemode.md
  - Sandboxes, files and shell: sandbox.md
  - Skills: skills.md
  - MCP: mcp.md
  - Plugins: plugins.md
  - Compaction: compaction.md
  - Testing: testing.md
  - Limits: limits.md
  - Speed: speed.md
  - Backup and restore on SQLite: runbook-sqlite.md
  - Backup and restore on PostgreSQL: runbook-postgres.md
  - Backup and restore on workerd: runbook-cloudflare.md
  - Stored format: format.md
  - Architecture: architecture.md
  - Reference: reference.md

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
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
