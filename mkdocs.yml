site_name: lit_metarl
theme:
  name: material
  font: false  # The site then loads nothing from elsewhere.
  features: [content.code.copy, navigation.footer, navigation.sections]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, {toc: {permalink: true}}]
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
  - Tutorials: [tutorials/first-run.md, tutorials/offline.md, glossary.md]
  - Guides:
      - guides/choosing.md
      - guides/own-data.md
      - guides/own-environment.md
      - guides/own-method.md
      - guides/scoring.md
      - guides/after-training.md
      - guides/tuning.md
      - guides/clusters.md
      - guides/coming-from.md
  - Methods:
      - Offline:
          - methods/offline.md
          - methods/focal.md
          - methods/csro.md
          - methods/corro.md
          - methods/unicorn.md
          - methods/borel.md
      - Off-policy: [methods/smac.md, methods/pearl.md, methods/mbpo.md, methods/sac.md]
      - On-policy: [methods/on-policy.md, methods/varibad.md, methods/rl2.md, methods/ldm.md]
      - In context: [methods/amago.md, methods/in-context.md, methods/ad.md, methods/dpt.md, methods/prompt-dt.md]
      - By gradient: [methods/maml.md, methods/promp.md]
      - methods/baselines.md
  - Topics:
      - general.md
      - runs.md
      - evaluation.md
      - reports.md
      - deployment.md
      - devices.md
      - tables.md
      - data.md
      - formats.md
      - spaces.md
      - families.md
      - mujoco.md
      - benchmarks.md
      - environments.md
  - Results: [results.md, published.md]
  - API: [api.md, reference.md]
  - Project: [architecture.md, contributing.md]
