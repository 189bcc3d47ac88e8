site_name: propsage
site_dir: build/site
strict: true
theme: {name: readthedocs, highlightjs: false}
extra_css: [site.css]
exclude_docs: |
  generate.py
  __pycache__/
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: {heading_level: 3, show_root_heading: true, show_root_full_path: false, show_source: false, filters: ["!^_"]}
nav:
  - Start here: [index.md, concepts.md]
  - Guides: [fraud.md, churn.md, recommend.md, nightly.md, notebooks.md, pyg.md, aleph.md]
  - Your data: [data.md, databases.md, schema.md, time.md, logic.md]
  - Fitting and judging: [usage.md, queries.md, evaluation.md]
  - In production: [serving.md, deployment.md, export.md, scale.md]
  - Inside the model: [model.md, summaries.md, structure.md, counts.md, propinit.md, hetsage.md]
  - Reference: [commands.md, python.md, settings.md, http.md, glossary.md]
  - Results: [benchmarks.md, results/papers.md, results/logic.md, results/data-and-scale.md]
  - For contributors: [architecture.md]
