"""Turns a published tumour classifier into a clinical result, with an audit trail."""
