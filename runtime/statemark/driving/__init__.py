"""Driving the engine: performing its effects, and making its changes stand or undoing them."""
