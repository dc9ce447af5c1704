- id: evalconf-lock
  name: evals.lock is current
  description: Refuses a commit that changes a pinned input without evals.lock.
  entry: evalconf lock --check
  language: python
  pass_filenames: false
  always_run: true
