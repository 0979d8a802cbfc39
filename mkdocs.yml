# `make site` builds the manual into site/. The pages also read as they are, in docs/.
site_name: Touchline
site_description: Fast, repeatable reinforcement learning on PyTorch
use_directory_urls: false  # so that site/index.html opens without a server
strict: true
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/site_hooks.py]
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the reader's own fonts, so that a page asks nothing of another host
  icon: {logo: material/soccer-field}
  favicon: images/icon.svg
  features: [navigation.tabs, navigation.sections, navigation.footer, navigation.top, content.code.copy, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
      accent: deep orange
      toggle: {icon: material/weather-night, name: Switch to dark}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal
      accent: deep orange
      toggle: {icon: material/weather-sunny, name: Switch to light}

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # Headings get the anchors that GitHub gives them, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false  # the source is read, and never imported
            filters: ["!^_"]
            heading_level: 2
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            docstring_section_style: list

nav:
  - Start:
      - Touchline: index.md
      - Tutorial: tutorial.md
      - Choosing an algorithm: choosing.md
      - How a run works: concepts.md
  - How to:
      - Train:
          - Commands: commands.md
          - Settings and presets: settings.md
          - The fast presets: fast.md
          - From Python: python.md
          - Callbacks and your own numbers: callbacks.md
          - Resume a run: resuming.md
          - Make a run quick: performance.md
          - One run over several processes: ranks.md
          - Tune, sweep and report: studies.md
      - Use a trained agent:
          - Models: models.md
          - Export to ONNX: export.md
          - Demonstrations: demonstrations.md
      - Envs:
          - Your own env: envs.md
          - Batched envs: batched-envs.md
          - Atari: atari.md
      - Teams and games:
          - Teams: teams.md
          - Envs for teams: team-envs.md
          - Football: football.md
          - Sides and team sizes: sides.md
          - Win rates: wins.md
          - Opponents and self-play: competition.md
          - Turn-based games: turn-based.md
      - Extend:
          - Your own algorithm: algorithms.md
          - Examples: examples.md
      - Coming from:
          - Stable-Baselines3: sb3.md
          - RL Baselines3 Zoo: zoo.md
          - The official MAPPO code: on-policy.md
  - Reference:
      - Every setting and option: reference.md
      - Run folders: runs.md
      - Memory: memory.md
      - Families of envs: families.md
      - The parts: parts.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
      - Algorithms:
          - DQN, PQN, SAC and TD3: off-policy.md
          - TRPO, ARS and CrossQ: trpo-ars-crossq.md
          - HAPPO and MAT: happo-mat.md
          - IQL, VDN, QMIX and MADDPG: team-values.md
      # site_hooks.py makes these pages.
      - API:
          - touchline: api/touchline.md
          - callbacks: api/touchline.callbacks.md
          - envs: api/touchline.envs.md
          - algorithms: api/touchline.algorithms.md
          - testing: api/touchline.testing.md
          - parts.settings: api/touchline.parts.settings.md
          - parts.networks: api/touchline.parts.networks.md
          - parts.experience: api/touchline.parts.experience.md
          - parts.optimise: api/touchline.parts.optimise.md
