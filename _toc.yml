format: jb-book
root: book/intro
parts:
  - caption: Start
    chapters:
      - file: book/running
      - file: book/symptoms
      - file: book/first_pinn
  - caption: Why training fails
    chapters:
      - file: book/ntk
      - file: book/activations
      - file: book/depth
      - file: book/optimizers
      - file: book/second_order
      - file: book/beyond_poisson
  - caption: Remedies
    chapters:
      - file: book/loss_weights
      - file: book/adaptive_weights
      - file: book/sampling
      - file: book/inverse
      - file: book/boosting
      - file: book/patches
  - caption: Time and chaos
    chapters:
      - file: book/advection
      - file: book/causal
      - file: book/chaos
      - file: book/reservoirs
  - caption: Your own problem
    chapters:
      - file: book/errors
      - file: book/your_problem
      - file: book/geometry
      - file: book/surrogates
  - caption: Reference
    chapters:
      - file: book/guide
      - file: book/glossary
      - file: book/findings
      - file: book/benchmarks
      - file: book/pinnacle
      - file: book/api
      - file: book/bibliography
      - file: book/contributing
