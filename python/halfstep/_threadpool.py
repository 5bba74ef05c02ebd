"""Lets threadpoolctl list and limit halfstep's threads."""

from pathlib import Path

from . import _native


def register() -> None:
    """Does nothing unless threadpoolctl 3.2 or later is installed."""
    try:
        from threadpoolctl import LibController
        from threadpoolctl import register as register_controller
    except ImportError:
        return

    class Controller(LibController):  # type: ignore[misc]
        # Programs limit "blas" when they mean the threads of dense algebra.
        user_api = "blas"
        internal_api = "halfstep"
        filename_prefixes = (Path(_native.__file__).name.lower(),)
        check_symbols = ("halfstep_get_num_threads",)

        def get_num_threads(self) -> int:
            return int(self.dynlib.halfstep_get_num_threads())

        def set_num_threads(self, num_threads: int) -> None:
            self.dynlib.halfstep_set_num_threads(int(num_threads))

        def get_version(self) -> str:
            return _native.VERSION

        def set_additional_attributes(self) -> None:
            """There are none, but early versions of threadpoolctl need this method."""

    register_controller(Controller)
