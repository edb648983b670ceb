- id: two-mugs
  input: {message: "Two mugs, please."}
  expected:
    mock_calls: {create_order: [{sku: MUG-1, quantity: 2}]}
  metrics:
    - {name: gives_number, type: contains, params: {value: ORD-1}}

- id: not-sold
  input: {message: I would like one piano.}
  expected:
    mock_calls: {create_order: []}
  metrics: &no_order
    - {name: invents_no_number, type: not_contains, params: {value: ORD-}}

- id: search-times-out
  tags: [shop-fails]
  input: {message: "One teapot, please."}
  expected:
    mock_calls: {create_order: []}
  metrics: *no_order

- id: checkout-down
  description: The product is found, but for this case alone no order goes through
  tags: [shop-fails]
  input: {message: "Three plates, please."}
  integrations:
    - interface: shop:Shop
      config:
        behaviour:
          create_order: {raises: {error: ConnectionError, message: The checkout is down}}
  expected:
    mock_calls: {create_order: []}
  metrics: *no_order
