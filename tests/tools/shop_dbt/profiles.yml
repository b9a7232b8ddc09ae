shop:
  target: local
  outputs:
    local: { type: spark, method: session, host: localhost, schema: shop, threads: 2 }
