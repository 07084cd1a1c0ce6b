format: jb-book
root: book/intro
parts:
  - caption: Start
    chapters:
      - file: book/first_pinn
  - caption: Reference
    chapters:
      - file: book/guide
      - file: book/benchmarks
      - file: book/api
      - file: book/contributing
