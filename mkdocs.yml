site_name: countfit
site_description: Regression on counts
use_directory_urls: false  # so that the site works from a folder, with no server
exclude_docs: "*.py"
hooks: [docs/hooks.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [toc.integrate, content.code.copy, navigation.footer, navigation.sections, search.highlight]
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "!^(document|verdicts|untested|within)$"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_attribute_values: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Start:
      - tutorial.md
      - which-model.md
      - recipes.md
  - Guides:
      - guides/field-study.md
      - guides/disease-rates.md
      - guides/motor-tariff.md
      - guides/event-study.md
  - Models:
      - formulas.md
      - mixed-models.md
      - smooths.md
      - checks.md
  - Results:
      - effects.md
      - tables.md
      - plots.md
      - validation.md
      - simulation.md
      - saved-models.md
  - Data and tools:
      - files.md
      - command.md
      - scikit-learn.md
      - large-data.md
  - Reference:
      - reference/functions.md
      - reference/fit.md
      - reference/classes.md
      - limits.md
  - Background:
      - methods.md
      - calibration.md
      - performance.md
      - architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
