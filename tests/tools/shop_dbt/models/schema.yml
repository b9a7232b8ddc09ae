seeds:
  - name: orders
    config: { event_time: day }
models:
  - name: merged
    description: The latest state of each order
    columns:
      - name: id
        description: The order's number
        data_tests: [unique, not_null]
      - name: status
        data_tests:
          - accepted_values:
              arguments: { values: [open, paid] }
unit_tests:
  - name: counts_each_day
    model: by_day
    given:
      - input: ref('orders')
        rows: [{ day: 2026-01-01 }, { day: 2026-01-01 }]
    expect:
      rows: [{ day: 2026-01-01, orders: 2 }]
