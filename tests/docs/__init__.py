"""Checks the project's Markdown pages against its code and programs."""
