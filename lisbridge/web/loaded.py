"""A lab as the service loaded it, to hand to another process."""

from functools import cached_property

from lisbridge.assay import Assay, Model
from lisbridge.assay.registry import Registry, find_assay
from lisbridge.pipeline.lab import Lab
from lisbridge.settings.load import Configuration, Entry
from lisbridge.settings.sections import Settings


class LoadedLab(Lab):
    """Reads neither the YAML nor a model file: they may have been edited since the start."""

    def __init__(self, lab: Lab) -> None:
        self.document, self.site, self.zone = lab.document, lab.site, lab.zone
        self._settings = lab.settings
        self._entries = {
            name: (e.assay.model.encoded, e.shadow.model.encoded if e.shadow else None, e.criteria)
            for name, e in lab.assays.items()
        }

    @property
    def settings(self) -> Settings:
        return self._settings

    @cached_property
    def configuration(self) -> Configuration:
        registry = Registry.with_builtins()
        for plugin in self.settings.plugins:
            registry.load(plugin)
        assays = {name: self._entry(name) for name in self._entries}
        return Configuration(self.settings, assays, registry)

    def _entry(self, name: str) -> Entry:
        settings, (live, shadow, criteria) = self.settings.assays[name], self._entries[name]

        def bound(model: bytes) -> Assay:
            return find_assay(settings.plugin).bind(Model.decode(model), settings.options)

        return Entry(name, settings, bound(live), bound(shadow) if shadow else None, criteria)
