"""The Python interface. It only wires the stages together."""
