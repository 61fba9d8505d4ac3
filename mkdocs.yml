site_name: lit_metarl
theme: {name: readthedocs}
hooks: [docs/hooks.py]
exclude_docs: "*.py"
strict: true
validation: {anchors: warn, omitted_files: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            members: false
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
            heading_level: 3
nav:
  - Home: index.md
  - Guides:
      - guides/first-run.md
      - guides/own-data.md
      - guides/own-environment.md
      - guides/own-method.md
      - guides/scoring.md
      - guides/coming-from.md
      - guides/tuning.md
      - guides/clusters.md
  - Manual: [runs.md, reports.md, deployment.md, devices.md, data.md, formats.md, spaces.md, families.md, mujoco.md, environments.md]
  - Methods: [offline.md, focal.md, on-policy.md, varibad.md, rl2.md, ldm.md, baselines.md, pearl.md, smac.md, mbpo.md, sac.md]
  - Project: [results.md, api.md, reference.md, architecture.md, contributing.md]
