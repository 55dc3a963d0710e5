"""Watching an assay in service: control material, drift and alerts."""
