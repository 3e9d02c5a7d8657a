# docs/site/hooks.py picks the pages, and adds the API reference.
site_name: rngd-jit
site_dir: build/site
use_directory_urls: false  # so that the site opens from disk
strict: true
hooks: [docs/site/hooks.py]

validation:
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: readthedocs
  highlightjs: false  # it would come from the network; Pygments does it
  navigation_depth: 3
extra_css: [docs/site/style.css, docs/site/pygments.css]

markdown_extensions:
  - pymdownx.superfences

plugins:
  - search
  - autorefs: {resolve_closest: true}
  - mkdocstrings:
      handlers:
        python:
          paths: [., .ci/packages]
          options:
            docstring_style: null
            line_length: 80
            members: false
            overloads_only: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
