"""Findings and predicted timelines as JSON, a text profile, a Chrome trace and an HTML page."""
