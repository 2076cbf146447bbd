"""Turns findings into text for people."""
