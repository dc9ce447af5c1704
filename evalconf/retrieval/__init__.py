"""Search over chunks: the tokeniser, the indexes, fixtures and backends."""
