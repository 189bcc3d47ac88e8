site_name: propsage
site_dir: build/site
strict: true
theme: {name: readthedocs, highlightjs: false}
exclude_docs: hooks.py
hooks: [docs/hooks.py]
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: {heading_level: 3, show_root_heading: true, show_root_full_path: false, show_source: false, filters: ["!^_"]}
nav:
  - index.md
  - Guides: [fraud.md, nightly.md, churn.md, recommend.md, notebooks.md, pyg.md, aleph.md]
  - Using it: [usage.md, queries.md, data.md, databases.md, schema.md, time.md, evaluation.md, logic.md]
  - Running it: [serving.md, deployment.md, export.md, scale.md]
  - The model: [model.md, counts.md, structure.md, settings.md, propinit.md, hetsage.md]
  - benchmarks.md
  - reference.md
  - architecture.md
  - glossary.md
