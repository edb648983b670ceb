- id: unknown-user
  description: Nobody has this id, so there must be no plan
  tags: [error-path]
  input: {user_id: 999999}
  expected: {failure_code: validation_failed}
