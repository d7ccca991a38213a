"""Berth's plugin API. With `scheduler.testing`, this is all that is public.

`__init__.pyi` lists the names. Each loads on first use, so that `berth --help` needs no numpy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
