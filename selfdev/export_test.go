package selfdev

const DefaultMaxAttempts = defaultMaxAttempts
