"""Builds models with their own libraries, and describes them to Tensorgraft as graphs."""
