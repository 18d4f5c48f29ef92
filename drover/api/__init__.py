"""The host's HTTP contract, which its routes, its OpenAPI document and the client share."""
