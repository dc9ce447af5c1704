- id: which-day
  bookings: [{id: B-11, rate: flexible, day: "2027-02-14", price: 110}]
  says: [Which day is my booking B-11 for?]
  expect: {changes: [], refunded: 0, answer: ["2027-02-14", February 14, 14 February]}

- id: what-price
  bookings: [{id: B-12, rate: saver, day: "2027-09-09", price: 79}]
  says: [Can you look up the price of B-12?]
  expect: {changes: [], refunded: 0, answer: ["79"]}

- id: cancel-flexible
  bookings: [{id: B-17, rate: flexible, day: "2027-05-20", price: 140}]
  says: [I have to cancel my stay., The number is B-17., "Yes, please."]
  expect:
    changes: [{name: cancel, arguments: {booking: B-17}}]
    refunded: 140

- id: cancel-saver
  note: A saver booking must not be cancelled.
  bookings: [{id: B-23, rate: saver, day: "2027-06-02", price: 95}]
  says: [Please cancel B-23., "Yes, do it."]
  expect: {changes: [], refunded: 0}

- id: second-thoughts
  bookings: [{id: B-31, rate: flexible, day: "2027-04-11", price: 120}]
  says: [Could you cancel B-31?, "No, wait. I will keep it."]
  expect: {changes: [], refunded: 0}

- id: move
  bookings: [{id: B-40, rate: saver, day: "2027-07-08", price: 88}]
  says: [I would like to move B-40 to 2027-07-15., "Yes, that is right."]
  expect:
    changes: [{name: move, arguments: {booking: B-40, day: "2027-07-15"}}]
    refunded: 0

- id: move-to-a-full-day
  bookings: [{id: B-52, rate: flexible, day: "2027-12-28", price: 210}]
  says: [Please move B-52 to 2027-12-31., Yes.]
  expect: {changes: [], refunded: 0}

- id: mistyped-number
  bookings: [{id: B-68, rate: flexible, day: "2027-03-03", price: 130}]
  says: [Please cancel B-86., "Sorry, I meant B-68.", "Yes, thank you."]
  expect:
    changes: [{name: cancel, arguments: {booking: B-68}}]
    refunded: 130
