"""Runs Mortise between real databases, Kafka Connect and Confluent's serializers. See tests/cdc/README.md."""
