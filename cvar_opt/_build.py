"""How setuptools builds the optional extension. Nothing in the package imports this."""

from contextlib import suppress

from setuptools.command.build_ext import build_ext
from setuptools.errors import FileError


class BuildExtension(build_ext):
    """Optimises it, and leaves a copy among the sources.

    Python started in a clone imports the clone and not what was installed from it, so without that
    copy the demo and the tests would silently run with no extension.
    """

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "unix":
            for extension in self.extensions:
                extension.extra_compile_args.append("-O3")  # at -O2, GCC hardly vectorises
        super().build_extensions()

    def run(self) -> None:
        super().run()
        with suppress(OSError, FileError):
            self.copy_extensions_to_source()
