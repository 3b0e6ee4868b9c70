- id: mdp-validate
  name: mdp validate
  description: Report every problem in the MDP specs among the changed files.
  entry: mdp validate --only-specs
  language: python
  types_or: [yaml, json]
  require_serial: true
- id: mdp-test
  name: mdp test
  description: Validate the MDP specs among the changed files, then check what each one expects.
  entry: mdp test --only-specs
  language: python
  types_or: [yaml, json]
  require_serial: true
