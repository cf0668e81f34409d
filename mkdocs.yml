site_name: lineal
site_description: Linear regression and classification for Python and the command line
strict: true
use_directory_urls: false # so that the built site also opens from a directory; search needs a server

theme:
  name: readthedocs
  highlightjs: false # it would load from the network
  navigation_depth: 2
extra_css: [theme/extra.css]
hooks: [docs/theme/hooks.py]
exclude_docs: |
  __pycache__/
  /theme/hooks.py
not_in_nav: /src/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            members: false
            inherited_members: true
            merge_init_into_class: true
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
markdown_extensions:
  - codehilite: { guess_lang: false, noclasses: true }
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tasks:
      - Fit a table: fit-a-table.md
      - Curves and pairs: curves-and-pairs.md
      - Rare classes: rare-classes.md
      - Claim frequency: claim-frequency.md
      - Feature selection: feature-selection.md
      - A regression analysis: regression-analysis.md
      - Inference: inference.md
      - Fixed effects: fixed-effects.md
      - Counts, proportions and ordered classes: families.md
      - Evaluation: evaluation.md
      - Effects: effects.md
      - Big data: big-data.md
      - Deployment: deployment.md
  - Coming from:
      - scikit-learn: from-scikit-learn.md
      - glmnet: from-glmnet.md
      - statsmodels: from-statsmodels.md
      - R and fixest: from-r.md
      - glum: from-glum.md
  - Illustrated guide:
      - Fitting a line: guide/fitting.md
      - Regularization: guide/regularization.md
      - Classification: guide/classification.md
      - Representation: guide/representation.md
      - Evaluating a classifier: guide/evaluation.md
  - Reference:
      - The command: command.md
      - Python API: api.md
      - Tables: tables.md
      - Models: models.md
      - Formulas: formulas.md
      - Tuning: tuning.md
      - Solvers: solvers.md
      - Thresholds: thresholds.md
      - Metrics: metrics.md
      - Plots: plots.md
      - Scoring: scoring.md
      - Export: export.md
      - The model file: model-file.md
  - The project:
      - Promises: promises.md
      - Performance: performance.md
      - Architecture: architecture.md
      - Changes: CHANGELOG.md
