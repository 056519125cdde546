openapi: 3.1.0
servers: [{url: 'https://{h}.example', variables: {h: {default: a}}}]
paths:
  /p:
    get: &op
      summary: |
        Text
      parameters:
        - {name: a, in: header, schema: {type: string, default: 2.10}}
    put:
      <<: *op
