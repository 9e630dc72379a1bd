- id: gradsense
  name: gradsense
  description: Finds lost and wrong gradients in PyTorch code
  entry: gradsense check --force-exclude
  language: python
  types_or: [python, jupyter]
  # One process must see all the files: a script can prove a fault in a module that it imports.
  require_serial: true
- id: gradsense-project
  name: gradsense, on the whole project
  description: As gradsense, and finds the faults that a change causes in other files
  entry: gradsense check
  language: python
  types_or: [python, jupyter]
  pass_filenames: false
