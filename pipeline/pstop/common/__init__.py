"""Tables, files, shared statistics and the base of all settings."""

from pstop.common.caches import provide_cache_folder

provide_cache_folder()  # here, because every interface comes this way before it compiles or draws
