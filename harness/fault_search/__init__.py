"""A seeded search for lost or doubled rows: two gateways, real replicas, and faults at random."""
