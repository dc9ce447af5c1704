# `id` and `expect` mean something to evalconf. Other fields are the target's input.
- id: standard-shipping
  question: How much does standard shipping cost?
  expect: {says: "$5"}

- id: express-shipping
  question: When does an express order arrive?
  expect: {says: next working day}

- id: return-window
  question: How long do I have to return an item?
  expect: {says: 30 days}

- id: refund-time
  question: When will I get my refund?
  expect: {says: five working days}

- id: off-topic
  question: Recommend a jazz record
  expect: {says: colleague}
