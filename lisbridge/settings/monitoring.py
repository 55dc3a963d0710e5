"""Control material, drift and alerts."""

from lisbridge.settings.fields import Section


class Monitoring(Section):
    """The keys that an assay's entry has for watching it in service."""


class AlertSettings(Section):
    """The `alerts` section."""
