title: Why PINNs fail, and what fixes them
author: The pinnlib developers
copyright: "2027"
only_build_toc_files: true
exclude_patterns: [_build, ".*", "**.ipynb_checkpoints"]

# Chapters are committed with their outputs; `make test` runs them.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [colon_fence, dollarmath]

sphinx:
  recursive_update: true
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon]
  local_extensions:
    offline_maths: book/_tools
    site_files: book/_tools
  config:
    myst_heading_anchors: 3
    nb_render_markdown_format: myst
    autodoc_typehints: none
    autodoc_member_order: bysource
    napoleon_use_ivar: true
    nitpick_ignore_regex: [["py:class", "(numpy|collections)\\..*"]] # no inventories offline
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_context: {default_mode: auto} # left empty, it logs an error
    html_theme_options:
      navbar_persistent: [] # the default hides the menu on phones
